"""The demo's commonsense facts. They are model-written for this demo, and are not from ConceptNet."""

# Where things are found. The last four of each place are kept out of the training dialogs.
_THINGS = {
    "kitchen": "spoon fork pan kettle oven toaster plate bowl fridge teapot whisk ladle colander grater",
    "bathroom": "soap towel toothbrush shampoo bathtub toilet razor comb sponge shower loofah mouthwash bidet floss",
    "office": "desk printer stapler pen folder keyboard monitor envelope "
    "notebook calculator shredder binder scanner paperclip",
    "garden": "rake hose shovel tulip hedge lawnmower daisy flowerpot fern compost trowel trellis sundial wheelbarrow",
    "farm": "cow pig tractor barn hen sheep goat hay rooster plough silo scarecrow trough pitchfork",
    "ocean": "whale shark dolphin crab octopus coral jellyfish squid tuna lobster narwhal urchin plankton stingray",
    "orchestra": "violin cello flute trumpet drum harp piano trombone clarinet tuba oboe bassoon viola piccolo",
    "workshop": "hammer drill wrench nail screwdriver bolt sandpaper ladder toolbox glue chisel lathe anvil mallet",
}
_KINDS = {
    "animal": "cow pig hen sheep goat rooster whale shark dolphin crab octopus "
    "jellyfish squid tuna lobster narwhal urchin stingray",
    "tool": "rake shovel trowel pitchfork plough hammer drill wrench screwdriver "
    "chisel mallet whisk ladle grater stapler razor",
    "machine": "oven toaster fridge printer calculator shredder scanner lawnmower tractor lathe",
    "plant": "tulip hedge daisy fern",
    "container": "pan kettle bowl teapot colander bathtub folder envelope binder flowerpot silo trough toolbox",
    "instrument": _THINGS["orchestra"],
}
THINGS = {place: things.split() for place, things in _THINGS.items()}
UNSEEN = 4


def facts() -> list[tuple[str, str, str]]:
    located = [(thing, "AtLocation", place) for place, things in THINGS.items() for thing in things]
    return located + [(thing, "IsA", kind) for kind, things in _KINDS.items() for thing in things.split()]

"""The English word lists of grounding."""

# Never a seed, and never the first or last word of one. "person" is absent on purpose.
_STOP = """
a about above across after again against ago all almost along already also although always am among an and another any
anybody anyone anything anywhere are aren't around as at be because been before behind being below beside besides
between both but by can can't cannot cant could couldn't did didn't do does doesn't doesnt doing don't done dont down
during each either else enough even ever every everybody everyone everything few for from had hadn't has hasn't have
haven't having he he'd he'll he's her here here's hers herself him himself his how however i i'd i'll i'm i've if im in
into is isn't it it'd it'll it's its itself just let's many may maybe me might more most much must my myself nah
neither never no nobody none nope nor not nothing now of off oh ok okay on once only onto or other others ought our ours
out over own per perhaps probably quite rather really s same shall she she'd she'll she's should shouldn't so some
somebody someone something somewhat somewhere such t than that that's the their theirs them themselves then there
there's these they they'd they'll they're they've this those though through to too toward towards under until up upon
us very via was wasn't we we're we've were weren't what what's whatever when where where's whether which while who
who's whom whose why will with within without won't would wouldn't yea yeah yep yes yet you you'd you'll you're you've
your yours yup
"""
STOP_WORDS = frozenset(_STOP.split())

# Forms with a meaning of their own, which the lemma would lose.
_OWN = """
glasses sunglasses eyeglasses goggles binoculars shorts pants jeans trousers slacks tights overalls pajamas clothes
scissors fries greens sweets woods stairs goods news
building ceiling clothing drawing dressing evening frosting icing lighting painting railing siding topping wedding
"""
LEMMAS = {word: word for word in _OWN.split()} | {"leaves": "leaf", "paintings": "painting", "toppings": "topping"}

"""ConceptNet's relations, and how the merged view folds them into 17."""

from collections.abc import Collection, Iterable, Sequence

from kg.errors import InputError, unknown

# A leading * reverses the edge.
_MERGES = {
    "antonym": "Antonym DistinctFrom",
    "atlocation": "AtLocation LocatedNear",
    "capableof": "CapableOf",
    "causes": "Causes CausesDesire *MotivatedByGoal",
    "createdby": "CreatedBy",
    "isa": "IsA InstanceOf DefinedAs",
    "desires": "Desires",
    "hassubevent": "HasSubevent HasFirstSubevent HasLastSubevent HasPrerequisite Entails MannerOf",
    "partof": "PartOf *HasA",
    "hascontext": "HasContext",
    "hasproperty": "HasProperty",
    "madeof": "MadeOf",
    "notcapableof": "NotCapableOf",
    "notdesires": "NotDesires",
    "receivesaction": "ReceivesAction",
    "relatedto": "RelatedTo SimilarTo Synonym",
    "usedfor": "UsedFor",
}
_MERGED_AS = {kind.lstrip("*"): (name, kind[0] == "*") for name, kinds in _MERGES.items() for kind in kinds.split()}
_DBPEDIA = "capital field genre genus influencedBy knownFor language leader occupation product"
_LEFT_OUT = (
    "FormOf DerivedFrom EtymologicallyDerivedFrom EtymologicallyRelatedTo SymbolOf ObstructedBy ExternalURL "
    "NotHasProperty NotUsedFor NotIsA NotHasA NotCauses NotMadeOf"
)
_RARE = {"createdby", "hascontext", "madeof", "notcapableof", "notdesires", "receivesaction"}

MERGED = tuple(_MERGES)
COMMON = tuple(name for name in MERGED if name not in _RARE)  # the thesis's table 7.2
CONCEPTNET = (*_MERGED_AS, *_LEFT_OUT.split(), *(f"dbpedia/{name}" for name in _DBPEDIA.split()))
SYMMETRIC_MERGED = ("antonym", "relatedto")
SYMMETRIC = ("RelatedTo", "SimilarTo", "Synonym", "Antonym", "DistinctFrom", "EtymologicallyRelatedTo")


def merged_as(kind: str) -> tuple[str, bool] | None:
    """A relation's merged name and whether its edges are reversed; None if the view leaves it out.

    >>> merged_as("HasA"), merged_as("FormOf"), merged_as("TreatedBy")
    (('partof', True), None, ('treatedby', False))
    """
    if kind in _MERGED_AS:
        return _MERGED_AS[kind]
    return None if kind in CONCEPTNET or kind.startswith("dbpedia/") else (kind.lower(), False)


def spelling(name: str) -> str:
    """What the ways of typing one relation have in common.

    >>> {spelling(name) for name in ("/r/UsedFor", "used for", "USED_FOR")}
    {'usedfor'}
    """
    return "".join(name.strip().removeprefix("/r/").casefold().replace("_", " ").replace("-", " ").split())


def match_relation(name: str, known: Iterable[str]) -> str:
    known = list(known)
    bare = name.removeprefix("/r/").rstrip("/")
    if bare in known:
        return bare
    for candidate in known:
        if spelling(candidate) == spelling(bare):
            return candidate
    raise unknown("relation", bare, known)


def choose_merged(choice: str | Sequence[str], available: Sequence[str]) -> list[str]:
    """`all`, `common` or a list, as merged names in the graph's order.

    >>> choose_merged("UsedFor,isa", MERGED)
    ['isa', 'usedfor']
    """
    names = [name.strip() for name in (choice.split(",") if isinstance(choice, str) else choice) if name.strip()]
    if not names:
        raise InputError("no relation is chosen: give all, common or a list of names")
    groups = {"all": available, "common": COMMON}
    chosen = {each for name in names for each in groups.get(name.lower()) or [match_relation(name, available)]}
    return [name for name in available if name in chosen]


def types_behind(merged: Collection[str], types: Iterable[str]) -> list[str]:
    """Those of a graph's relationship types that make up these merged relations.

    >>> types_behind(["partof"], ["IsA", "HasA", "FormOf"])
    ['HasA']
    """
    return [kind for kind in types if (name := merged_as(kind)) and name[0] in merged]

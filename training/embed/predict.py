"""Link prediction with a saved run."""

from collections.abc import Callable, Sequence

import numpy as np

from kg.errors import InputError, NotFound, within
from kg.query.lookup import one_edit_away, readings
from kg.query.results import Result
from kg.relations import CONCEPTNET, match_relation, merged_as
from training.embed.data import Triples


def find_entity(index: dict[str, int], text: str) -> int:
    """By its exact name, or as a term."""
    names = [text, *(term.uri for term in readings(text))]
    for name in names:
        if name in index:
            return index[name]
    near = [
        name for name in (*one_edit_away(names[1]), *(each[1:] for each in one_edit_away(f"/{text}"))) if name in index
    ]
    raise NotFound(f"the run has no entity {text!r}" + (f"; did you mean {', '.join(near[:5])}?" if near else ""))


def _find_relation(relations: Sequence[str], text: str, merged: bool) -> tuple[int, bool]:
    """Its position, and whether the text names it backwards, as HasA does partof."""
    bare = [name.removeprefix("/r/") for name in relations]
    found = match_relation(text, [*bare, *(CONCEPTNET if merged else ())])
    name, backwards = (merged and merged_as(found)) or (found, False)
    return bare.index(match_relation(name, bare)), backwards


def predict(
    data: Triples,
    score_all: Callable[[int, int], np.ndarray],
    index: dict[str, int],
    head: str | None,
    relation: str,
    tail: str | None,
    limit: int,
) -> Result:
    """`score_all` gives every entity's score as the answer to an entity and a way (see `as_queries`)."""
    within("limit", limit, 1, 100_000)
    if (head is None) == (tail is None):
        raise InputError("leave exactly one end open, as in: dog IsA ?")
    number, backwards = _find_relation(data.relations, relation, data.origin["view"] == "merged")
    given, to_heads = find_entity(index, head or tail or ""), (head is None) != backwards
    scores = score_all(given, way := 2 * number + to_heads)
    scores[given] = -np.inf  # A translation model always likes the entity itself.
    known = set(data.known_answers(np.array([given]), np.array([way]))[1].tolist())
    count = min(limit, len(scores) - 1)
    best = np.sort(np.argpartition(-scores, count)[:count])
    rows = []
    for entity in best[np.argsort(-scores[best], kind="stable")].tolist():
        start, end = (entity, given) if to_heads else (given, entity)
        fact = {"start": data.entities[start], "relation": data.relations[number], "end": data.entities[end]}
        rows.append(fact | {"score": float(scores[entity]), "known": entity in known})
    return Result("predictions", rows, term=data.entities[given])

"""Works out the merged view from the assertions, for a load and after any later write."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import xxhash

from kg.errors import InputError
from kg.relations import MERGED, SYMMETRIC_MERGED, merged_as
from kg.state import Facts
from kg.view.triples import MAX_CONCEPTS, MAX_RELATIONS, pack, unpack


class View(NamedTuple):
    triple: np.ndarray  # for each assertion, the merged edge that it carries, or -1
    degree: np.ndarray  # for each concept, its number of merged edges
    facts: Facts


def _type_codes(assertions: pl.DataFrame) -> tuple[list[str], np.ndarray]:
    types = assertions["type"].cast(pl.String)
    names = types.unique().sort()
    return names.to_list(), types.cast(pl.Enum(names)).to_physical().to_numpy()


def merged_triples(uris: pl.Series, assertions: pl.DataFrame, relations: Sequence[str]) -> np.ndarray:
    """The merged edge that each assertion carries, or -1. Of those that make one edge, the first carries it.

    `uris` is in the order of ids, and `assertions` has `type`, `start` and `end` (ids).
    """
    types, kind = _type_codes(assertions)
    merges = [merged_as(name) for name in types]
    start, end = assertions["start"].to_numpy(), assertions["end"].to_numpy()
    relation = np.array([relations.index(each[0]) if each else -1 for each in merges], np.int16)[kind]
    rank = uris.rank("ordinal").to_numpy()
    symmetric = np.isin(relation, [relations.index(name) for name in SYMMETRIC_MERGED])
    flip = np.where(symmetric, rank[start] > rank[end], np.array([bool(each and each[1]) for each in merges])[kind])
    triple = pack(np.where(flip, end, start), relation, np.where(flip, start, end))
    triple[(relation < 0) | (start == end)] = -1
    triple[~pl.Series(triple).is_first_distinct().to_numpy()] = -1
    return triple


def relations_with(types: Sequence[str], earlier: Sequence[str], concepts: int) -> list[str]:
    """The merged relations of a graph of this size. New ones follow the earlier, whose numbers stay."""
    new = {each[0] for name in types if (each := merged_as(name))} - set(earlier)
    if concepts > MAX_CONCEPTS or max(len(earlier) + len(new), len(types)) > MAX_RELATIONS:
        raise InputError(
            f"{concepts:,} concepts and {len(types):,} relations; the limits are {MAX_CONCEPTS:,} and "
            f"{MAX_RELATIONS:,}. In a table of triples with no header, the relation is the second column"
        )
    return [*earlier, *sorted(new)]


def merge(uris: pl.Series, assertions: pl.DataFrame, earlier_relations: Sequence[str] = MERGED) -> View:
    types, kind = _type_codes(assertions)
    relations = relations_with(types, earlier_relations, len(uris))
    triple = merged_triples(uris, assertions, relations)
    head, _, tail = unpack(triple[triple >= 0])
    degree = np.bincount(head, minlength=len(uris)) + np.bincount(tail, minlength=len(uris))
    content = xxhash.xxh3_64("\n".join([*types, *relations, uris.str.join("\n")[0]]).encode())
    content.update(np.sort(pack(assertions["start"].to_numpy(), kind, assertions["end"].to_numpy())).data)
    counts = dict(zip(types, np.bincount(kind).tolist(), strict=True))
    languages = dict(sorted(uris.str.extract("^/c/([^/]*)").value_counts().iter_rows()))
    return View(triple, degree, Facts(content.hexdigest(), len(uris), len(head), counts, languages, relations))

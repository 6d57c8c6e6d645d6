"""Triples for an experiment: from the graph through a filter or from files, and split."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from kg.common.files import PathLike
from kg.common.progress import note
from kg.errors import InputError, within
from kg.load.table import read_table
from kg.relations import SYMMETRIC, SYMMETRIC_MERGED, choose_merged, match_relation, spelling, types_behind

if TYPE_CHECKING:
    from pykeen.triples import TriplesFactory

    from kg.graph import Graph

SPLITS = "train", "valid", "test"
_SYMMETRIC = {spelling(name) for name in (*SYMMETRIC, *SYMMETRIC_MERGED)}


def as_queries(triples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The given entity, the way (2r to tails, 2r + 1 to heads) and the answer: tail queries, then head queries."""
    head, relation, tail = triples.T
    return (
        np.concatenate([head, tail]),
        np.concatenate([2 * relation, 2 * relation + 1]),
        np.concatenate([tail, head]),
    )


@dataclass
class Triples:
    """Each split is [n, 3]: head, relation and tail, as positions in the lists of names."""

    entities: list[str]
    relations: list[str]
    splits: dict[str, np.ndarray]
    origin: dict[str, Any]
    fingerprint: str | None = None  # of the graph that they came from

    def factory(self, split: str = "train", *, reciprocal: bool = False) -> "TriplesFactory":
        import torch
        from pykeen.triples import TriplesFactory

        return TriplesFactory(
            torch.from_numpy(self.splits[split]),
            entity_to_id={name: number for number, name in enumerate(self.entities)},
            relation_to_id={name: number for number, name in enumerate(self.relations)},
            create_inverse_triples=reciprocal,
        )

    def counts(self) -> dict[str, dict[str, int]]:
        """Triples by relation and split."""
        found = {name: np.bincount(part[:, 1], minlength=len(self.relations)) for name, part in self.splits.items()}
        return {name: {split: int(found[split][n]) for split in SPLITS} for n, name in enumerate(self.relations)}

    def unseen(self, split: str) -> int:
        """How many of a split's triples hold an entity or relation that training lacks."""
        train, part = self.splits["train"], self.splits[split]
        known = np.isin(part[:, ::2], train[:, ::2]).all(1) & np.isin(part[:, 1], train[:, 1])
        return int((~known).sum())

    def known_answers(self, given: np.ndarray, way: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every pair of a query's position and a true answer to it, in the order of the queries."""
        ways = 2 * len(self.relations)
        near = np.zeros(len(self.entities), bool)
        near[given] = True
        facts = np.concatenate([part[near[part[:, 0]] | near[part[:, 2]]] for part in self.splits.values()])
        entity, direction, answer = as_queries(facts)
        order = np.argsort(keys := entity * ways + direction)
        first, last = (np.searchsorted(keys[order], given * ways + way, side) for side in ("left", "right"))
        query = np.repeat(np.arange(len(given)), last - first)
        return query, answer[order[np.arange(len(query)) + (last - np.cumsum(last - first))[query]]]

    def describe(self) -> dict[str, Any]:
        sizes = {split: len(part) for split, part in self.splits.items()}
        unseen = {split: self.unseen(split) for split in SPLITS[1:]}
        return self.origin | {"entities": len(self.entities), **sizes, "unseen": unseen, "counts": self.counts()}


def split_triples(
    triples: np.ndarray, relations: Sequence[str], holdout: float | None, seed: int, parts: Sequence[str] = SPLITS[1:]
) -> dict[str, np.ndarray]:
    """Hold out a share of the facts for each of `parts`: by default 5%, and at most 2,500.

    Training keeps a fact of every entity and relation, and the two directions of a symmetric fact stay together.
    """
    if holdout is not None and not 0 <= holdout < 0.5:
        raise InputError(f"holdout is the share for validation and again for test, from 0 to below 0.5, not {holdout}")
    within("the split's seed", seed, 0, 2**63)
    head, relation, tail = triples.T
    swap = np.array([spelling(name) in _SYMMETRIC for name in relations])[relation] & (head > tail)
    low, high = np.where(swap, tail, head), np.where(swap, head, tail)
    keys = (low * (triples.max() + 1) + high) * len(relations) + relation
    _, first, fact = np.unique(keys, return_index=True, return_inverse=True)
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(first))
    free = np.ones(len(first), bool)
    for names in (triples[first[order]][:, ::2], triples[first[order]][:, 1:2]):
        free[order[pl.Series(names.ravel()).is_first_distinct().to_numpy().reshape(names.shape).any(1)]] = False
    wanted = min(len(first) // 20, 2500) if holdout is None else round(holdout * len(first))
    size = min(wanted, int(free.sum()) // max(len(parts), 1))
    if size < wanted:
        note(f"holding out {size} facts a split, not {wanted}: the rest are needed to cover every entity in training")
    side = np.zeros(len(first), np.int8)
    side[rng.choice(np.flatnonzero(free), size * len(parts), replace=False)] = np.repeat(range(1, len(parts) + 1), size)
    return {name: triples[side[fact] == n] for n, name in enumerate(("train", *parts))}


def triples_from_files(
    train: PathLike,
    valid: PathLike | None = None,
    test: PathLike | None = None,
    *,
    holdout: float | None = None,
    seed: int = 0,
) -> Triples:
    """Names are taken as written. A split with no file is held out of `train`.

    An entity that only `valid` or `test` holds is kept, untrained: dropping its triples would flatter the metrics.
    """
    paths = {name: Path(path) for name, path in zip(SPLITS, (train, valid, test), strict=True) if path}
    tables = {name: read_table(path).select("start", "relation", "end") for name, path in paths.items()}
    everything = pl.concat(tables.values())
    entities = pl.concat([everything["start"], everything["end"]]).unique().sort()
    relations = everything["relation"].unique().sort()
    kinds = {"start": pl.Enum(entities), "relation": pl.Enum(relations), "end": pl.Enum(entities)}
    splits = {}
    for name, table in tables.items():
        distinct = table.unique(maintain_order=True)
        if repeated := len(table) - len(distinct):
            note(f"{paths[name]}: {repeated} repeated triples count once")
        if name != "train" and (leaked := len(distinct.join(tables["train"], distinct.columns, "semi"))):
            note(f"{paths[name]}: {leaked} triples are in the training file too, which flatters the metrics")
        splits[name] = distinct.cast(pl.Schema(kinds)).select(pl.all().to_physical().cast(pl.Int64)).to_numpy(order="c")
    if absent := [name for name in SPLITS if name not in splits]:
        splits |= split_triples(splits["train"], relations.to_list(), holdout, seed, absent)
    origin = {"view": "files", "files": {name: path.name for name, path in paths.items()}, "split_seed": seed}
    return Triples(entities.to_list(), relations.to_list(), {name: splits[name] for name in SPLITS}, origin)


def triples_from_graph(
    graph: "Graph",
    *,
    language: str | None = None,
    relations: str | Sequence[str] = "all",
    min_weight: float | None = None,
    min_degree: int = 0,
    raw: bool = False,
    holdout: float | None = None,
    seed: int = 0,
) -> Triples:
    """The merged view, with symmetric facts both ways; or with `raw`, the assertions under their own relations.

    `min_degree` is applied last, and again until every concept left has that many facts.
    """
    from kg.view import snapshot
    from kg.view.merge import merged_triples
    from kg.view.triples import unpack

    state = graph.state()
    facts = state.facts
    if language:
        facts.require_language(language)
    if raw and relations not in ("all", "common"):
        listed = relations.split(",") if isinstance(relations, str) else relations
        types = [match_relation(name.strip(), facts.counts) for name in listed]
    else:
        chosen = choose_merged(relations, facts.relations)
        types = list(facts.counts) if raw and relations == "all" else types_behind(chosen, facts.counts)
    concepts = snapshot.read_concepts(graph.db)
    rows = snapshot.read_facts(graph.db, concepts, types, min_weight)
    names = sorted(types) if raw else facts.relations
    if raw:
        kind = rows["type"].cast(pl.Enum(names)).to_physical()
        triples = rows.select("start", kind.cast(pl.Int64), "end").unique().sort(pl.all()).to_numpy(order="c")
    else:
        packed = merged_triples(concepts["uri"], rows, names)
        triples = np.column_stack(unpack(np.sort(packed[packed >= 0])))
    if language:
        triples = triples[concepts["uri"].str.starts_with(f"/c/{language}/").to_numpy()[triples[:, ::2]].all(1)]
    while (
        min_degree and not (kept := (np.bincount(triples[:, ::2].ravel())[triples[:, ::2]] >= min_degree).all(1)).all()
    ):
        triples = triples[kept]
    origin = {"language": language, "relations": relations, "min_weight": min_weight, "min_degree": min_degree}
    if not len(triples):
        raise InputError(f"no fact passes the filter {origin}")
    if not raw:
        triples = np.concatenate([triples, triples[np.isin(names, SYMMETRIC_MERGED)[triples[:, 1]], ::-1]])
    entities, used = _renumber(triples[:, ::2]), _renumber(triples[:, 1])
    names = [f"/r/{names[n]}" if raw else names[n] for n in used]
    origin |= {"view": "raw" if raw else "merged", "revision": facts.revision, "split_seed": seed}
    splits = split_triples(triples, names, holdout, seed)
    return Triples(concepts["uri"].gather(entities).to_list(), names, splits, origin, state.fingerprint)


def _renumber(numbers: np.ndarray) -> np.ndarray:
    """Close the gaps in place, and return the old number of each new one."""
    used = np.bincount(numbers.ravel()) > 0
    numbers[...] = (used.cumsum() - 1)[numbers]
    return np.flatnonzero(used)

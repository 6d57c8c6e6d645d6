"""Nearest terms by stored vectors."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kg.common.catalog import Catalog
from kg.common.tables import Table
from kg.embeddings.files import vector_key
from kg.embeddings.transfer import obtain
from kg.errors import InputError, NotFound, unknown, within
from kg.query.ask import MAX_LIMIT, ask
from kg.query.lookup import one_edit_away, readings
from kg.query.results import Result

if TYPE_CHECKING:
    from kg.graph import Graph

_ONLINE = "SHOW VECTOR INDEXES YIELD name, state WHERE name = $name AND state = 'ONLINE' RETURN name"
_NEAREST = "CALL db.index.vector.queryNodes($name, $count, $vector) YIELD node RETURN collect(node.uri) AS answer"


class Space:
    """A table of vectors, ready for search."""

    def __init__(self, name: str, table: Table) -> None:
        self.name, self.table = name, table

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return np.sqrt(np.einsum("ij,ij->i", self.table.values, self.table.values, dtype=np.float32)).clip(1e-12)

    @functools.cached_property
    def languages(self) -> np.ndarray:
        return np.array([key.split("/", 3)[2] if key.startswith("/c/") else "en" for key in self.table.keys])

    def uri(self, row: int) -> str:
        key = self.table.keys[row]
        return key if key.startswith("/c/") else f"/c/en/{key}"

    def find(self, text: str, language: str = "en") -> tuple[str, np.ndarray]:
        """The URI that a text means, and its vector at length 1. No other word's vector stands in for it."""
        terms = readings(text, language)
        for term in terms:
            if (row := self.table.concept_row(term.uri)) >= 0:
                return term.uri, _unit(self.table.values[row])
        near = [uri for uri in one_edit_away(terms[0].uri) if self.table.concept_row(uri) >= 0][:5]
        raise NotFound(
            f"{text!r} ({terms[0].uri}) has no vector in {self.name}"
            + (f"; did you mean {', '.join(near)}?" if near else "")
        )

    def blend(self, terms: Sequence[tuple[str, float]], language: str = "en") -> tuple[list[str], np.ndarray]:
        """The URIs of weighted terms, and the direction of their sum."""
        uris, vectors = zip(*(self.find(text, language) for text, _ in terms), strict=True)
        total = np.array([weight for _, weight in terms]) @ np.array(vectors)
        if not (np.isfinite(total).all() and total.any()):
            raise InputError("the terms' weighted vectors add up to nothing")
        return list(uris), _unit(total)


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


@functools.lru_cache(4)
def _space(name: str, path: Path, table_id: str) -> Space:
    return Space(name, Table(path, table_id))


def open_space(graph: "Graph", name: str | None) -> Space:
    """A table of the feature store or an embedding; with no name, the graph's default embedding."""
    table = Catalog(graph.home).vectors(name) if name else None
    if table is None:
        embedding = obtain(graph, graph.default_embedding())
        name, table = embedding.info.id, embedding.entities
    return _space(str(name), table.path, table.info.id)


def related(
    graph: "Graph",
    terms: Sequence[tuple[str, float]],
    vectors: str | None,
    limit: int,
    language: str | None,
    *,
    itself: bool = False,
) -> Result:
    """Nearest to a weighted sum of terms. Exact, unless there is a vector index and no language is asked for."""
    within("limit", limit, 0, MAX_LIMIT)
    space = open_space(graph, vectors)
    asked, target = space.blend(terms, language or "en")
    count = limit + len(asked)
    index = vector_key(space.table.path.parent.name)
    indexed = not language and space.table.path.name == "entities" and _has_index(graph, index)
    if indexed:  # The index is approximate: asking it for more, and scoring those exactly, misses fewer.
        rows = space.table.positions(ask(graph.db, _NEAREST, name=index, count=4 * count + 100, vector=target.tolist()))
        scores = _unit(space.table.values[rows]) @ target
    else:
        scores = space.table.values @ target / space.lengths
        rows = np.flatnonzero(space.languages == language) if language else np.arange(len(scores))
        if not len(rows):
            raise unknown("language", str(language), set(space.languages))
        scores = scores[rows] if language else scores
    top = (
        np.flatnonzero(scores >= np.partition(scores, -count)[-count])
        if count < len(scores)
        else np.arange(len(scores))
    )
    own = () if itself else set(map(space.table.concept_row, asked))
    nearest = sorted((-float(scores[n]), space.uri(rows[n])) for n in top if rows[n] not in own)[:limit]
    listed = [{"concept": uri, "score": -score} for score, uri in nearest]
    return Result("related", listed, term=",".join(asked), vectors=space.name, exact=not indexed)


def _has_index(graph: "Graph", name: str) -> bool:
    """A stopped server is not started just to ask."""
    return (graph.server is None or graph.status()["state"] == "running") and bool(graph.db.read(_ONLINE, name=name))


def relatedness(graph: "Graph", terms: Sequence[tuple[str, float]], other: str, vectors: str | None) -> float:
    space = open_space(graph, vectors)
    return float(space.blend(terms)[1] @ space.find(other)[1])

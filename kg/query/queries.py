"""The questions that a `Graph` answers. A term is plain text ("Ice cream") or a URI (/c/en/ice_cream)."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from kg.query import cypher, edges, lookup, neighbours, paths
from kg.query.ask import relationship_types
from kg.query.cypher import TIME_LIMIT
from kg.query.edges import Criteria
from kg.query.results import Result
from kg.server.database import Database

Relations = str | Iterable[str] | None


class Queries:
    db: Database

    def resolve(self, term: str, *, term_language: str = "en") -> str:
        """The URI that a text means. A miss raises `NotFound`, with near terms in its message."""
        return lookup.resolve(self.db, term, term_language).uri

    def search(self, prefix: str, *, term_language: str = "en", limit: int = 20) -> Result:
        """Concepts that begin so: an exact match, then the best connected."""
        return lookup.search(self.db, prefix, term_language, limit)

    def edges(
        self,
        term: str,
        *,
        relation: Relations = None,
        direction: str = "both",
        language: str | None = None,
        min_weight: float | None = None,
        source: str | None = None,
        limit: int = 20,
        offset: int = 0,
        term_language: str = "en",
    ) -> Result:
        """A page of a term's edges, heaviest first, with `total`. `language` is that of the other end."""
        criteria = self._criteria(relation, language=language, min_weight=min_weight, source=source)
        return edges.edges_of(self.db, term, term_language, direction, criteria, limit, offset)

    def edges_of_many(
        self,
        terms: Sequence[str],
        *,
        relation: Relations = None,
        direction: str = "both",
        language: str | None = None,
        min_weight: float | None = None,
        source: str | None = None,
        limit: int = 20,
        term_language: str = "en",
    ) -> dict[str, Result | None]:
        """The first page of each term, or None for one that the graph lacks."""
        criteria = self._criteria(relation, language=language, min_weight=min_weight, source=source)
        return edges.edges_of_many(self.db, terms, term_language, direction, criteria, limit)

    def edges_by_relation(self, term: str, *, limit: int = 10, term_language: str = "en") -> Result:
        """For each relation and direction, the `total` and the heaviest `edges`."""
        return edges.edges_by_relation(self.db, term, term_language, limit)

    def find_edges(self, *, relation: Relations = None, limit: int = 50, offset: int = 0, **criteria: Any) -> Result:
        """Edges by any of the fields of `Criteria`, such as `start`, `end`, `node` and `other`."""
        return edges.find_edges(self.db, self._criteria(relation, **criteria), limit, offset)

    def _criteria(self, relation: Relations, **others: Any) -> Criteria:
        return Criteria(types=relationship_types(self.db, relation), **others)

    def paths(
        self,
        a: str,
        b: str,
        *,
        k: int = 5,
        relation: Relations = None,
        max_length: int = 6,
        max_degree: int = 1000,
        term_language: str = "en",
    ) -> Result:
        """The `k` best paths. None passes through a hub: a concept with more than `max_degree` merged edges."""
        return paths.paths(
            self.db, a, b, term_language, relationship_types(self.db, relation), k, max_length, max_degree
        )

    def ancestors(
        self, term: str, *, depth: int = 3, min_weight: float = 0.0, limit: int = 1000, term_language: str = "en"
    ) -> Result:
        """What a term is, by IsA and InstanceOf, nearest first. `complete` is false if `limit` cut the list."""
        return neighbours.ancestors(self.db, term, term_language, depth, min_weight, limit)

    def common_neighbours(
        self, *terms: str, relation: Relations = None, limit: int = 20, term_language: str = "en"
    ) -> Result:
        """Concepts joined to all of the terms."""
        return neighbours.common_neighbours(self.db, terms, term_language, relationship_types(self.db, relation), limit)

    def cypher(
        self,
        query: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        write: bool = False,
        timeout: float = TIME_LIMIT,
    ) -> Result:
        """The rows of a query, as dicts. It may change nothing unless `write` is set."""
        return Result("rows", list(self.stream(query, parameters, write=write, timeout=timeout)))

    def stream(
        self,
        query: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        write: bool = False,
        timeout: float = TIME_LIMIT,
    ) -> Iterator[dict[str, Any]]:
        """As `cypher`, a row at a time, for large results. The query runs when the first row is asked for."""
        return cypher.stream(self.db, query, parameters or {}, write, timeout)

"""Lookups that arrive together share one query, since a round trip to Neo4j costs more than a page does."""

import asyncio
from collections import defaultdict

from starlette.concurrency import run_in_threadpool

from kg.graph import Graph
from kg.query.edges import Criteria, term_pages
from kg.query.lookup import Term, readings
from kg.query.results import Result

_IN_FLIGHT = 2  # One query is decoded while Neo4j answers the other.
_Waiting = list[tuple[Term, asyncio.Future[Result]]]


class PooledLookups:
    """Nothing waits for company: a lookup is pooled only with those that queued while earlier queries ran."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._waiting: dict[tuple[int, int], _Waiting] = defaultdict(list)
        self._turn = asyncio.Semaphore(_IN_FLIGHT)

    async def edges(self, uri: str, limit: int, offset: int) -> Result:
        """As `Graph.edges`."""
        term = readings(uri)[0]
        if not term.sense and limit <= 100:
            page = asyncio.get_running_loop().create_future()
            self._waiting[limit, offset].append((term, page))
            if len(self._waiting[limit, offset]) == 1:  # The first in a pool runs its query.
                await asyncio.shield(self._run(limit, offset))
            if (found := await page).total:
                return found
        return await run_in_threadpool(self._graph.edges, uri, limit=limit, offset=offset)

    async def _run(self, limit: int, offset: int) -> None:
        async with self._turn:
            terms, pages = zip(*self._waiting.pop((limit, offset)), strict=True)
            try:
                results = await run_in_threadpool(term_pages, self._graph.db, terms, "both", Criteria(), limit, offset)
            except Exception as error:
                for page in pages:
                    page.set_exception(error)
            else:
                for page, result in zip(pages, results, strict=True):
                    page.set_result(result)

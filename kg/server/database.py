"""The connection to Neo4j: one driver a process, and the driver's exceptions as ours."""

import atexit
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import neo4j
from neo4j import exceptions

from kg.errors import InputError, QueryTimeout, ServerError
from kg.server.endpoint import Endpoint

_PAUSES = (0, 0.5, 2)  # before each new try, where the server has gone or asks for one
_FAILED_DISK = re.compile(r"TransactionCommitFailed|TransactionLogError|needs to be restarted")
_drivers: dict[tuple[int, Endpoint], neo4j.Driver] = {}  # A child keeps its parent's here, unused and unclosed.
_lock = threading.Lock()


def _driver(endpoint: Endpoint) -> neo4j.Driver:
    key = os.getpid(), endpoint
    if key not in _drivers:
        with _lock:
            if key not in _drivers:
                _drivers[key] = neo4j.GraphDatabase.driver(
                    endpoint.uri,
                    auth=(endpoint.username, endpoint.password) if endpoint.password else None,
                    notifications_min_severity="OFF",
                    telemetry_disabled=True,
                    connection_timeout=10,
                )
    return _drivers[key]


@atexit.register
def _close_drivers() -> None:
    for (pid, _), driver in _drivers.items():
        if pid == os.getpid():
            driver.close()


class Unreachable(ServerError):
    """The server has gone, or cannot take the query just now."""


def quoted(name: str) -> str:
    """A type or property name for the text of a query, where it cannot be a parameter.

    >>> quoted("dbpedia/genre"), quoted("a`b")
    ('`dbpedia/genre`', '`a``b`')
    """
    if "\\u" in name:  # Cypher would read it as an escape, even between backticks.
        raise InputError(f"the name {name!r} cannot be used in a query")
    return f"`{name.replace('`', '``')}`"


def typed(types: Iterable[str]) -> str:
    """What follows a relationship's variable in a pattern."""
    listed = "|".join(map(quoted, types))
    return listed and f":{listed}"


class _Unlogged(list[Any]):
    def __repr__(self) -> str:
        return f"<{len(self)} values>"


def sendable(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The driver prints every parameter for its debug log, even if that is off. For numbers it takes five times as
    long as sending them, so long lists are made to print briefly."""
    return {k: _Unlogged(v) if type(v) is list and len(v) > 20 else v for k, v in parameters.items()}


class Database:
    """`locate` gives the server's address. It is asked again after a failure, as our own server may have moved.

    `stop` stops a server of our own, which after a failed write to its disk answers nothing until it is started again.
    """

    def __init__(self, locate: Callable[[], Endpoint], stop: Callable[[], None] | None = None) -> None:
        self._locate, self._stop = locate, stop
        self._endpoint: Endpoint | None = None

    @property
    def endpoint(self) -> Endpoint:
        endpoint = self._endpoint = self._endpoint or self._locate()
        return endpoint

    def relocate(self) -> None:
        self._endpoint = None

    @contextmanager
    def session(self, *, write: bool = False, fetch_size: int = -1) -> Iterator[neo4j.Session]:
        endpoint = self.endpoint
        mode = neo4j.WRITE_ACCESS if write else neo4j.READ_ACCESS
        try:
            with _driver(endpoint).session(
                database=endpoint.database, default_access_mode=mode, fetch_size=fetch_size
            ) as session:
                yield session
        except exceptions.AuthError as error:
            raise ServerError(f"{endpoint.uri} refused the login; check NEO4J_USERNAME and NEO4J_PASSWORD") from error
        except exceptions.ConfigurationError as error:
            raise ServerError(f"NEO4J_URI cannot be used: {error}") from error
        except (exceptions.DriverError, exceptions.TransientError) as error:
            self.relocate()
            raise Unreachable(f"Neo4j at {endpoint.uri} did not answer: {error}") from error
        except exceptions.Neo4jError as error:
            code = error.code or ""
            if _FAILED_DISK.search(f"{code} {error.message}"):
                if self._stop:
                    self._stop()
                    self.relocate()
                problem = f"Neo4j at {endpoint.uri} could not write; is its disk full? It says: {error.message}"
                raise (Unreachable if self._stop else ServerError)(problem) from error
            if "TimedOut" in code:
                raise QueryTimeout("the query ran past its time limit") from error
            if "AccessMode" in code:
                raise InputError("this query writes; pass --write (write=True in Python) to allow that") from error
            raise (InputError if ".Statement." in code else ServerError)(f"Neo4j: {error.message}") from error

    def run(
        self, query: str, parameters: Mapping[str, Any], *, write: bool = False, timeout: float | None = None
    ) -> tuple[list[neo4j.Record], str]:
        """The rows of a query that is safe to repeat, and a bookmark that changes whenever any client writes."""
        pauses = iter(_PAUSES)
        while True:
            try:
                with self.session(write=write) as session:
                    rows = list(session.run(neo4j.Query(query, timeout=timeout), sendable(parameters)))
                    return rows, "".join(session.last_bookmarks().raw_values)
            except Unreachable:
                if (pause := next(pauses, None)) is None:
                    raise
                time.sleep(pause)

    def read(self, query: str, /, **parameters: Any) -> list[neo4j.Record]:
        return self.run(query, parameters)[0]

    def write(self, query: str, /, **parameters: Any) -> list[neo4j.Record]:
        """The query must be safe to repeat: a server that dies may keep a write that its client saw fail."""
        return self.run(query, parameters, write=True)[0]

    def write_until_done(self, query: str, /, **parameters: Any) -> None:
        """Repeat a query that does one batch of work and returns how much it did."""
        while self.write(query, **parameters)[0][0]:
            pass

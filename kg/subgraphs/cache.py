"""The subgraph cache: one SQLite file that many processes read and write at once."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from kg.common.files import check_format
from kg.errors import KgError

FORMAT = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS dialogs (key TEXT PRIMARY KEY, rounds INTEGER, checksum BLOB, data BLOB);
CREATE TABLE IF NOT EXISTS concepts (revision TEXT, id INTEGER, uri TEXT, PRIMARY KEY (revision, id)) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_LISTED = "(SELECT value FROM json_each(?))"


def _json(values: Iterable[Any]) -> str:
    return msgspec.json.encode(list(values)).decode()


class Cache:
    """A key is a pin's digest followed by a hash of the text. Concepts' URIs are kept once a revision."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "subgraphs.sqlite"

    @classmethod
    def of_home(cls, home: Path) -> "Cache":
        return cls(home / "cache")

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """A connection lasts one operation, so that none is ever carried across a fork."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=600)) as db:
                found = db.execute("PRAGMA user_version").fetchone()[0]
                check_format(self.path, found, FORMAT)
                if not found:
                    db.executescript(_SCHEMA)
                db.execute("PRAGMA synchronous = NORMAL")
                with db:
                    yield db
        except sqlite3.DatabaseError as error:
            advice = "" if isinstance(error, sqlite3.OperationalError) else "; `kg cache clear` starts it afresh"
            raise KgError(f"the subgraph cache {self.path}: {error}{advice}") from error

    def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        """The entries that are there and undamaged."""
        with self._open() as db:
            rows = db.execute(f"SELECT key, checksum, data FROM dialogs WHERE key IN {_LISTED}", [_json(keys)])
            return {key: data for key, checksum, data in rows if xxhash.xxh3_64_digest(data) == checksum}

    def present(self, keys: Sequence[str]) -> set[str]:
        with self._open() as db:
            return {key for (key,) in db.execute(f"SELECT key FROM dialogs WHERE key IN {_LISTED}", [_json(keys)])}

    def keys(self, digest: str) -> list[str]:
        with self._open() as db:
            return [key for (key,) in db.execute("SELECT key FROM dialogs WHERE key GLOB ?", [f"{digest}*"])]

    def put(self, entries: Iterable[tuple[str, int, bytes]], revision: str, uris: Mapping[int, str]) -> None:
        """Entries, as key, rounds and data, and the URIs that they need, in one transaction."""
        with self._open() as db:
            db.executemany(
                "INSERT OR IGNORE INTO concepts VALUES (?, ?, ?)", ((revision, *row) for row in uris.items())
            )
            rows = ((key, rounds, xxhash.xxh3_64_digest(data), data) for key, rounds, data in entries)
            db.executemany("INSERT OR REPLACE INTO dialogs VALUES (?, ?, ?, ?)", rows)

    def uris(self, revision: str, ids: Iterable[int]) -> dict[int, str]:
        with self._open() as db:
            query = f"SELECT id, uri FROM concepts WHERE revision = ? AND id IN {_LISTED}"
            return dict(db.execute(query, [revision, _json(ids)]))

    def stats(self) -> dict[str, int]:
        with self._open() as db:
            dialogs, rounds = db.execute("SELECT count(*), total(rounds) FROM dialogs").fetchone()
        return {"dialogs": dialogs, "rounds": int(rounds), "bytes": self.path.stat().st_size}

    def clear(self) -> None:
        """Empty the file in place, so that processes using it keep their locks. A damaged one is removed."""
        try:
            with self._open() as db:
                db.executescript("BEGIN IMMEDIATE; DELETE FROM dialogs; DELETE FROM concepts; COMMIT; VACUUM;")
        except KgError:
            for file in self.path.parent.glob(f"{self.path.name}*"):
                file.unlink()

"""Keyed, memory-mapped, pickle-free tables: the one stored form of vectors and image regions.

A table is a folder of `table.json`, `keys.json` and one file of raw little-endian numbers a column.
Where a key owns any number of rows, the column `ends` gives the end of each key's rows.
"""

import mmap
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
import xxhash

from kg.common.files import new_folder, read_manifest, write_json
from kg.common.image_ids import find_images
from kg.errors import InputError
from kg.terms import vector_keys

FORMAT = 1


class Column(msgspec.Struct):
    dtype: str
    shape: list[int]


class TableInfo(msgspec.Struct):
    format: int
    id: str  # a hash of the content, by which runs recognise the table
    kind: str  # "regions" or "vectors"
    count: int
    dim: int
    source: str
    columns: dict[str, Column]
    extractor: str | None = None  # tables with the same one hold features of the same space
    encoder: dict[str, Any] | None = None  # how to make the features of another photograph, if we made these
    labels: list[str] = []  # the names of the numbers in the column `labels`


class Table:
    """An open table. It is shared with loader workers by its path, never by its content."""

    def __init__(self, path: Path, expected_id: str | None = None) -> None:
        self.path = path
        self.info = read_manifest(path / "table.json", TableInfo, FORMAT)
        if expected_id not in (None, self.info.id):
            raise InputError(f"the table {path} is not the one that was in use: its content has changed")
        self.columns = {name: self._map(name, column) for name, column in self.info.columns.items()}
        # Mapped now and decoded later, so that a table replaced meanwhile cannot pair its keys with these values.
        self._keys = np.memmap(path / "keys.json", np.uint8, "r")

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.path, self.info.id)

    def _map(self, name: str, column: Column) -> np.ndarray:
        file = self.path / f"{name}.bin"
        try:
            if np.dtype(column.dtype).kind not in "fiu":
                raise ValueError(f"{column.dtype} is not a type of number")
            return np.asarray(np.memmap(file, column.dtype, "r", shape=tuple(column.shape)))
        except (ValueError, TypeError, FileNotFoundError) as error:
            raise InputError(f"{file} is damaged: {error}") from error

    @property
    def values(self) -> np.ndarray:
        """[rows, dim]"""
        return self.columns["values"]

    @cached_property
    def keys(self) -> list[str]:
        return msgspec.json.decode(self._keys.data, type=list[str])

    @cached_property
    def index(self) -> dict[str, int]:
        return dict(zip(self.keys, range(self.info.count), strict=True))

    def positions(self, keys: Iterable[str]) -> np.ndarray:
        """The position of each key, or -1."""
        index = self.index
        return np.array([index.get(key, -1) for key in keys], np.int64)

    def images(self, ids: Iterable[object]) -> np.ndarray:
        """The position of each image, however its id is written, or -1."""
        return find_images(self.index, ids, self.info.source)

    def require_images(self, ids: Sequence[object], place: Callable[[int], str]) -> np.ndarray:
        """As `images`, where all must be found. `place` names the item of an image that is not."""
        positions = self.images(ids)
        if len(absent := np.flatnonzero(positions < 0)):
            raise InputError(
                f"{place(absent[0])}: the table {self.path.name!r} has no regions for this image ({len(absent)} of "
                f"{len(ids)} lack them); it was made from {self.info.source!r}, with ids such as {self.keys[0]!r}"
            )
        return positions

    def concept_row(self, uri: str) -> int:
        """The row of a concept under any of the keys that vector files give it, or -1."""
        index = self.index
        return index[uri] if uri in index else next((index[key] for key in vector_keys(uri) if key in index), -1)

    def concept_rows(self, uris: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(self.concept_row, uris), np.int64)

    def rows(self, position: int) -> slice:
        """The rows that the key at this position owns in a table of regions."""
        ends = self.columns["ends"]
        return slice(ends[position - 1] if position else 0, ends[position])

    def read_ahead(self, positions: Iterable[int]) -> None:
        """Bring these keys' rows into the page cache, by reading a number from each page."""
        for span in map(self.rows, positions):
            for name in self.columns.keys() & {"values", "relations"}:
                self.columns[name][span].reshape(-1).view(np.uint8)[:: mmap.PAGESIZE].max()

    def labels(self, position: int) -> list[str]:
        """The name of each of an image's regions; empty where the detector was unsure."""
        if not (names := self.info.labels):
            raise InputError(
                f"the table {self.path.name!r} has no named labels; use a detector, or import it with --labels"
            )
        return [names[n] if n >= 0 else "" for n in self.columns["labels"][self.rows(position)].tolist()]

    def copy_to(self, path: Path) -> "Table":
        with new_folder(path) as draft:
            shutil.copytree(self.path, draft, dirs_exist_ok=True)
        return Table(path, self.info.id)


class TableWriter:
    """Appends to the columns of a table in the making, holding only its keys in memory."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._folder, self._stack = folder, stack
        self._files: dict[str, IO[bytes]] = {}
        self.columns: dict[str, Column] = {}
        self.keys: list[str] = []
        self.hash = xxhash.xxh3_64()
        self.details: dict[str, Any] = {}  # the optional fields of `TableInfo`

    def append(self, keys: Sequence[str], **arrays: np.ndarray) -> None:
        self.keys += keys
        for name, array in arrays.items():
            if name not in self.columns:
                self._files[name] = self._stack.enter_context((self._folder / f"{name}.bin").open("wb"))
                self.columns[name] = Column(array.dtype.str, [0, *array.shape[1:]])
            data = np.ascontiguousarray(array).data
            self.columns[name].shape[0] += len(array)
            self._files[name].write(data)
            self.hash.update(data)

    def append_group(self, key: str, **arrays: np.ndarray) -> None:
        """Give one key all of these rows."""
        self.append([key], **arrays)
        self.append([], ends=np.array([self.columns["values"].shape[0]], np.int64))


@contextmanager
def write_table(path: Path, kind: str, source: str) -> Iterator[TableWriter]:
    """Write a table, which appears at `path` only when it is whole."""
    with new_folder(path) as draft, ExitStack() as stack:
        writer = TableWriter(draft, stack)
        yield writer
        if not writer.keys:
            raise InputError(f"{source} holds no {kind}")
        keys = msgspec.json.encode(writer.keys)
        (draft / "keys.json").write_bytes(keys)
        writer.hash.update(keys)
        dim = writer.columns["values"].shape[1]
        content = writer.hash.hexdigest()
        info = TableInfo(FORMAT, content, kind, len(writer.keys), dim, source, writer.columns, **writer.details)
        write_json(draft / "table.json", info)


def write_vectors(path: Path, keys: Sequence[str], values: np.ndarray, source: str) -> Table:
    with write_table(path, "vectors", source) as writer:
        writer.append(keys, values=values)
    return Table(path)

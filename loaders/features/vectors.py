"""Word and concept vectors: reading their text files, and finding a vector for a term."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from kg.common.files import read_lines
from kg.common.tables import Table, TableWriter
from kg.errors import InputError, within

MAX_DIM = 100_000


def import_vectors(paths: Sequence[Path], writer: TableWriter, dtype: str) -> Counter[str]:
    """Stream GloVe, Numberbatch or word2vec text into a table. The first of two equal keys is kept."""
    skipped: Counter[str] = Counter()
    seen: set[str] = set()
    for path in paths:
        for keys, values in _blocks(path):
            if writer.keys and values.shape[1] != (dim := writer.columns["values"].shape[1]):
                raise InputError(f"{path} has {values.shape[1]} numbers a row, where earlier files have {dim}")
            if np.abs(values).max() > np.finfo(dtype).max:
                raise InputError(f"{path}: a value is too large for {dtype}; pass --dtype float32")
            fresh = []
            for row, key in enumerate(keys):
                if key in seen:
                    skipped["duplicate"] += 1
                else:
                    seen.add(key)
                    fresh.append(row)
            if fresh:
                writer.append([keys[row] for row in fresh], values=values[fresh].astype(dtype))
    return skipped


def _blocks(path: Path) -> Iterator[tuple[list[str], np.ndarray]]:
    # Only spaces and tabs separate: GloVe has tokens made of other white space.
    lines = ((number, line.replace("\t", " ").strip(" ")) for number, line in read_lines(path))
    first = list(islice(lines, 50))
    if not first:
        return
    promised = None
    if len(header := first[0][1].split()) == 2 and all(map(str.isdecimal, header)):
        promised, dim = map(int, header)
        within(f"{path}, line {first[0][0]}: the numbers in a vector", dim, 1, MAX_DIM)
        del first[0]
    else:
        dim = Counter(line.count(" ") for _, line in first).most_common(1)[0][0]
    count, rows = 0, chain(first, lines)
    while block := list(islice(rows, 4096)):
        try:
            yield _parse([line for _, line in block], dim)
        except ValueError:
            for number, line in block:
                try:
                    _parse([line], dim)
                except ValueError:
                    raise InputError(
                        f"{path}, line {number}: expected a word and then {dim or 'its'} finite numbers, separated "
                        f"by spaces (or a row of bottom-up TSV), and found {line[:60]!r}"
                    ) from None
            raise
        count += len(block)
    if promised is not None and count < promised:
        raise InputError(f"{path} is cut short: its first line promises {promised} rows, and it has {count}")


def _parse(lines: list[str], dim: int) -> tuple[list[str], np.ndarray]:
    """Some of GloVe's tokens hold spaces, so a key is whatever comes before the last `dim` fields."""
    keys, numbers = [], []
    for line in lines:
        key, _, rest = line.partition(" ")
        if rest.count(" ") != dim - 1:
            key, *fields = line.rsplit(" ", dim)
            rest = " ".join(fields)
            if key.rpartition(" ")[2].lstrip("-").replace(".", "", 1).isdecimal() and " " in key and "." in key:
                raise ValueError("too many numbers")
        if not rest:
            raise ValueError("no numbers")
        keys.append(key.rstrip(" "))
        numbers.append(rest)
    values = np.loadtxt(numbers, np.float32, comments=None, delimiter=" ", ndmin=2)
    if values.shape != (len(lines), dim) or not np.isfinite(values).all():
        raise ValueError("not the expected numbers")
    return keys, values


def find_vector(table: Table, uri: str) -> np.ndarray | None:
    """A concept's own vector, else the mean of those of its words, else None."""
    prefix, _, term = uri.rpartition("/")
    for parts in ([uri], [f"{prefix}/{word}" for word in term.split("_")]):
        if found := [row for row in map(table.concept_row, parts) if row >= 0]:
            return table.values[found[0]] if len(found) == 1 else table.values[found].mean(0, dtype=np.float32)
    return None

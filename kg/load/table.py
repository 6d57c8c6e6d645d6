"""Reads a user's table of triples, as people and spreadsheets save one."""

import math
import re
from itertools import chain, islice
from pathlib import Path

import polars as pl

from kg.common.progress import note
from kg.common.rows import Row, find_header, read_rows
from kg.errors import InputError
from kg.relations import CONCEPTNET, spelling

MAX_CELL = 500  # characters
_NAMES = {
    "start": ("start", "head", "subject", "source", "from", "h", "s", "node1", "entity1", "concept1", "arg1"),
    "relation": ("relation", "rel", "predicate", "relationship", "type", "edge", "r", "p", "property", "label"),
    "end": ("end", "tail", "object", "target", "to", "t", "o", "node2", "entity2", "concept2", "arg2"),
    "weight": ("weight", "score", "confidence", "strength", "w"),
}
_SCHEMA = {"start": pl.String, "relation": pl.String, "end": pl.String, "weight": pl.Float64, "line": pl.Int64}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def read_table(path: Path) -> pl.DataFrame:
    """`start`, `relation`, `end`, `weight` and `line`. Cells stay text, and any bad row stops the reading."""
    rows = read_rows(path, least=3)
    top = list(islice(rows, 100))
    titles, columns, width = _layout(path, top)
    for number, _ in top[:titles]:
        note(f"{path}, line {number}: read as a title or header")
    parsed = [_triple(path, row, columns, width) for row in chain(top[titles:], rows)]
    if not parsed:
        raise InputError(f"{path} holds no triples")
    return pl.DataFrame(parsed, _SCHEMA, orient="row")


def _layout(path: Path, top: list[Row]) -> tuple[int, list[int | None], int]:
    """How many rows come before the data, the position of each of the four columns, and the most cells in a row."""
    if header := find_header(top, _NAMES, needed=3):
        return header.at + 1, list(header.columns.values()), len(header.names)
    titles = next((n for n, (_, cells) in enumerate(top) if sum(map(bool, cells)) > 1 and cells[0][:1] != "#"), 0)
    if len(top) > titles + 1:
        (number, first), second = top[titles], top[titles + 1][1]
        names = [spelling(cell) for cell in first]
        repeated = any(spelling(cells[1]) in names[1:2] for _, cells in top[titles + 1 :] if cells[1:])
        if len(first) == len(second) == 4 and not _NUMBER.fullmatch(first[3]) and _NUMBER.fullmatch(second[3]):
            # Under a relation's name, it is rather a fact with a bad weight.
            titles += names[3] in _NAMES["weight"] or not (repeated or names[1] in map(spelling, CONCEPTNET))
        elif sum(len(name) > 1 and name in chain(*_NAMES.values()) for name in names) >= 2 and not repeated:
            raise InputError(f"{path}, line {number} may be a header; name the columns start, relation, end and weight")
    return titles, [0, 1, 2, 3], 4


def _triple(path: Path, row: Row, columns: list[int | None], width: int) -> tuple[str, str, str, float, int]:
    number, cells = row
    start, relation, end, weight = (cells[n] if n is not None and n < len(cells) else "" for n in columns)
    if not (start and relation and end) or len(cells) > width:
        problem = f"expected a start, a relation, an end and perhaps a weight, and found {str(cells)[:120]}"
    elif max(len(start), len(relation), len(end)) > MAX_CELL:
        problem = f"a cell is longer than {MAX_CELL} characters"
    elif not weight:
        return start, relation, end, 1.0, number
    elif re.fullmatch(r"[1-9]\d{0,2},\d{3}", weight):
        problem = f"the weight {weight} may hold a decimal comma or a thousands separator; write it with a point"
    elif _NUMBER.fullmatch(weight) and math.isfinite(value := float(weight.replace(",", "."))):
        return start, relation, end, value, number
    else:
        problem = f"the weight {weight[:40]!r} is not a number"
    raise InputError(f"{path}, line {number}: {problem}")

"""The rows of a table as people and spreadsheets save one."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from kg.common.files import PathLike, read_lines
from kg.errors import InputError
from kg.relations import spelling

_QUOTED = re.compile(r'"(?:[^"]|"")*"')

Row = tuple[int, list[str]]


def read_rows(path: PathLike, least: int) -> Iterator[Row]:
    """Each line's number and its cells, without empty rows or empty last cells. Data has `least` columns or more."""
    lines = read_lines(path)
    first = list(islice(lines, 100))
    separator = _separator([line for _, line in first], least)
    for number, line in chain(first, lines):
        if '"' not in line:
            cells = line.split(None if separator == " " else separator)
        elif separator == "\t":  # Tab-separated files are mostly written without quoting, so a stray quote is text.
            cells = [cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell for cell in line.split("\t")]
        else:
            try:
                cells = next(csv.reader([line.strip()], delimiter=separator, skipinitialspace=True, strict=True))
            except csv.Error as error:
                raise InputError(f"{path}, line {number}: bad quoting ({error}); a row takes one line") from error
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


class Header(NamedTuple):
    at: int  # its position among the rows
    names: list[str]  # as `spelling` gives them
    columns: dict[str, int | None]


def find_header(top: Sequence[Row], known: Mapping[str, Sequence[str]], needed: int) -> Header | None:
    """The first of the top ten rows that names the first `needed` columns. `known` has each one's names, best first."""
    for at, (_, cells) in enumerate(top[:10]):
        names = [spelling(cell) for cell in cells]
        columns = {key: next((names.index(n) for n in each if n in names), None) for key, each in known.items()}
        if None not in list(columns.values())[:needed]:
            return Header(at, names, columns)
    return None


def _separator(lines: list[str], least: int) -> str:
    """The one that splits most lines into enough cells; a space only if no other splits any."""
    plain = [_QUOTED.sub("x", line) for line in lines]
    votes = {separator: sum(line.count(separator) >= least - 1 for line in plain) for separator in "\t;|,"}
    best = max(votes, key=votes.__getitem__)
    marked = sum(any(separator in line for separator in votes) for line in plain)
    return best if votes[best] or marked > len(lines) / 2 else " "

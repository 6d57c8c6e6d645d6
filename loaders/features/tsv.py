"""Region features in the bottom-up TSV layout and in LXMERT's."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pybase64

from kg.common.files import read_lines
from loaders.features.regions import Columns, Record

_NUMBER, _ENCODED = re.compile(r"[\d.]+"), re.compile(r"[\w+/=']{8,}")


def _fields(line: str) -> list[str]:
    return [field.strip(' "') for field in line.rstrip().split("\t")]


def looks_like_regions(line: str) -> bool:
    """Whether a line has an id, a size and an encoded array, where a line of vectors has only numbers."""
    fields = _fields(line)
    return len(fields) in (6, 10) and all(map(_NUMBER.fullmatch, fields[1:3])) and bool(_ENCODED.fullmatch(fields[-1]))


def read_tsv(path: Path) -> Iterator[Record]:
    for number, line in read_lines(path):
        fields = _fields(line)
        if fields[0].lower() not in ("image_id", "img_id"):
            yield Record(f"{path}, line {number}", fields[0], partial(_parse, fields))


def _parse(fields: list[str]) -> Columns:
    if len(fields) not in (6, 10):
        raise ValueError(f"{len(fields)} columns, where bottom-up files have 6 and LXMERT's 10")
    if not fields[0]:
        raise ValueError("the image has no id")
    width, height = map(float, fields[1:3] if len(fields) == 6 else fields[2:0:-1])
    count = int(fields[-3].removesuffix(".0"))
    if not (count > 0 and width > 0 and height > 0):
        raise ValueError("the image has no size or no regions")
    boxes = _decode(fields[-2], "<f4").reshape(count, 4) / np.array([width, height] * 2, np.float32)
    labels = {"labels": _decode(fields[3], "<i8").reshape(count)} if len(fields) == 10 else {}
    return {"values": _decode(fields[-1], "<f4").reshape(count, -1), "boxes": boxes, **labels}


def _decode(field: str, dtype: str) -> np.ndarray:
    text = field.removeprefix("b'").removesuffix("'")  # Python 3's csv writes bytes that way.
    return np.frombuffer(pybase64.b64decode(text, validate=True), dtype)

"""Region features in the bottom-up TSV layout and in LXMERT's."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pybase64

from kg.common.files import read_lines
from kg.common.progress import note
from kg.common.tables import TableWriter
from kg.errors import InputError

_START = re.compile(r"[^\t]+\t[\d.]+\t[\d.]+\t[^\t]*\t[^\t]*\t")
_COCO_NAME = re.compile(r"(?:(?:COCO|VisualDialog)_[a-z]+\d{4}_)?0*(\d+)(?:\.jpg)?")


def image_key(image_id: object) -> str:
    """The key of an image, however its id is written.

    >>> image_key(9), image_key("COCO_train2014_000000000009"), image_key("beach")
    ('9', '9', 'beach')
    """
    text = str(image_id).strip()
    return match[1] if (match := _COCO_NAME.fullmatch(text)) else text


def looks_like_regions(line: str) -> bool:
    """Whether a line has an id, a size and an encoded array, where a line of vectors has only numbers."""
    return bool(_START.match(line)) and len(line.rstrip().rpartition("\t")[2]) > 7 and line.count("\t") in (5, 9)


def import_regions(paths: Sequence[Path], writer: TableWriter, dtype: str) -> Counter[str]:
    """Stream rows into a table. Published files hold corrupt rows beside good duplicates, so those are skipped."""
    skipped: Counter[str] = Counter()
    seen: set[str] = set()
    layout = None
    for path in paths:
        for number, line in read_lines(path):
            fields = line.rstrip().split("\t")
            key = image_key(fields[0])
            if key in seen:
                skipped["duplicate"] += 1
                continue
            try:
                columns = _parse(fields)
            except ValueError as error:
                note(f"{path}, line {number}: skipped {key[:40]!r}: {error}")
                skipped["corrupt"] += 1
                continue
            found = f"{len(fields)} columns and {columns['values'].shape[1]} numbers a region"
            if found != (layout := layout or found):
                raise InputError(f"{path}, line {number}: {found}, where earlier rows have {layout}")
            if np.abs(columns["values"]).max() > np.finfo(dtype).max:
                raise InputError(f"{path}, line {number}: a value is too large for {dtype}; pass --dtype float32")
            writer.append_group(key, **columns | {"values": columns["values"].astype(dtype)})
            seen.add(key)
    return skipped


def _parse(fields: list[str]) -> dict[str, np.ndarray]:
    if len(fields) not in (6, 10):
        raise ValueError(f"{len(fields)} columns, where bottom-up files have 6 and LXMERT's 10")
    width, height = map(float, fields[1:3] if len(fields) == 6 else fields[2:0:-1])
    count = int(fields[-3])
    if not (count > 0 and width > 0 and height > 0):
        raise ValueError("the image has no size or no regions")
    boxes = _decode(fields[-2], "<f4").reshape(count, 4) / np.array([width, height] * 2, np.float32)
    values = _decode(fields[-1], "<f4").reshape(count, -1)
    if not (values.size and np.isfinite(values).all() and np.isfinite(boxes).all()):
        raise ValueError("a value is missing or not finite")
    labels = {"labels": _decode(fields[3], "<i8").reshape(count)} if len(fields) == 10 else {}
    return {"values": values, "boxes": boxes, **labels}


def _decode(field: str, dtype: str) -> np.ndarray:
    return np.frombuffer(pybase64.b64decode(field, validate=True), dtype)

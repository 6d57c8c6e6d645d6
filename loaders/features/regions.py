"""Checks images' regions, from whichever layout, and streams them into a table."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kg.common.files import PathLike, read_lines
from kg.common.image_ids import image_key
from kg.common.progress import note
from kg.common.tables import TableWriter
from kg.errors import InputError

Columns = dict[str, np.ndarray]  # `values`, and any of `boxes`, `labels` and `relations`; each has a row a region
_PROFILED = 200  # images of each file


class Record(NamedTuple):
    place: str
    image_id: object
    read: Callable[[], Columns]


def read_labels(path: PathLike) -> list[str]:
    """The name of label 0, 1 and so on, a line each: its last column, up to any comma."""
    names = [line.rstrip().rpartition("\t")[2].partition(",")[0].strip() for _, line in read_lines(path)]
    if not names:
        raise InputError(f"{path} holds no names of labels")
    return names[1:] if names[0].lower() in ("name", "label", "class") else names


def import_regions(
    files: Iterable[tuple[Path, Iterable[Record]]],
    writer: TableWriter,
    dtype: str,
    labels: Sequence[str],
    vouched: bool,
) -> Counter[str]:
    """Published files hold corrupt rows beside good duplicates, so those are reported and skipped.

    Unless the user has `vouched` for the files, one whose features look like another extractor's is refused.
    """
    skipped: Counter[str] = Counter()
    seen: set[str] = set()
    layout = first = None
    for path, records in files:
        means: list[np.ndarray] = []
        for place, image_id, read in records:
            if (key := image_key(image_id)) in seen:
                skipped["duplicate"] += 1
                continue
            try:
                columns, largest = _checked(read())
            except (ValueError, KeyError, OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
                note(f"{place}: skipped {key[:40]!r}: {error}")
                skipped["corrupt"] += 1
                continue
            found = ", ".join(f"{name} {list(array.shape[1:]) or ''}".strip() for name, array in columns.items())
            if found != (layout := layout or found):
                raise InputError(f"{place}: each region has {found}, where earlier rows have {layout}")
            if largest > np.finfo(dtype).max:
                raise InputError(f"{place}: a value is too large for {dtype}; pass --dtype float32")
            if labels and ("labels" not in columns or columns["labels"].max() >= len(labels)):
                raise InputError(f"{place}: --labels gives {len(labels)} names, and this has no labels or a higher one")
            if len(means) < _PROFILED:
                means.append(columns["values"].mean(0, dtype=np.float32))
            narrow = {name: columns[name].astype(dtype) for name in ("values", "relations") if name in columns}
            writer.append_group(key, **columns | narrow)
            seen.add(key)
        if not vouched and (profile := _profile(means)) is not None:
            first = first or (path, profile)
            if np.corrcoef(first[1], profile)[0, 1] < 0.5:
                raise InputError(
                    f"{path} and {first[0]} seem to come from different extractors: their features' means are not "
                    "alike. Import them apart, or, if they are from one, name it with --extractor"
                )
    return skipped


def _checked(columns: Columns) -> tuple[Columns, float]:
    values = columns["values"]
    if values.ndim != 2 or not values.size or values.dtype.kind not in "fiu":
        raise ValueError(f"the features are {values.dtype} of shape {values.shape}, not rows of numbers")
    count = len(values)
    shapes = {"values": values.shape, "boxes": (count, 4), "labels": (count,), "relations": (count, count)}
    for name, array in columns.items():
        if array.shape[:2] != shapes[name]:
            raise ValueError(f"the {name} have shape {array.shape}, for {count} regions")
    extremes = np.array([each for array in columns.values() for each in (array.min(), array.max())], float)
    if not np.isfinite(extremes).all():
        raise ValueError("a value is not finite")
    if not values.any():
        raise ValueError("the features are all zero")
    return columns, np.abs(extremes).max()


def _profile(means: list[np.ndarray]) -> np.ndarray | None:
    """Each feature's mean over a file's images, if two halves of them agree on it well enough to compare files."""
    if len(means) < 4 or len(means[0]) < 32:
        return None
    halves = [np.mean(means[start::2], 0) for start in (0, 1)]
    return halves[0] + halves[1] if min(map(np.std, halves)) > 0 and np.corrcoef(halves)[0, 1] > 0.8 else None

"""Region features in HDF5 files and in .npz files."""

import io
import pickle
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from kg.common.image_ids import keys_of_files
from kg.common.progress import progress
from kg.errors import InputError
from loaders.features.regions import Columns, Record

_NAMES = {
    "values": ("features", "image_features", "x", "feat", "feats"),
    "boxes": ("spatial_features", "boxes", "bbox", "image_bb"),
    "labels": ("classes", "labels", "objects_id"),
    "relations": ("relations",),
    "width": ("image_w", "img_w", "w", "width"),
    "height": ("image_h", "img_h", "h", "height"),
}


def _by_role(arrays: Mapping[str, Any]) -> dict[str, Any]:
    names = {role: next((name for name in each if name in arrays), None) for role, each in _NAMES.items()}
    if not names["values"]:
        raise ValueError(f"it holds {', '.join(arrays) or 'nothing'}, and none of {', '.join(_NAMES['values'])}")
    return {role: arrays[name] for role, name in names.items() if name}


def _columns(found: dict[str, np.ndarray]) -> Columns:
    """Boxes in pixels are scaled by the image's size, or where that is not given by their own extent."""
    width, height = found.pop("width", None), found.pop("height", None)
    if "boxes" in found:
        if found["boxes"].ndim != 2:
            raise ValueError(f"the boxes have shape {found['boxes'].shape}")
        boxes = found["boxes"][:, :4].astype(np.float32)
        if boxes.size and boxes.max() > 2:
            size = boxes[:, 2:].max(0) if width is None or height is None else np.ravel([width, height])
            boxes /= np.tile(np.maximum(size, 1), 2)
        found["boxes"] = boxes
        if len(found["values"]) != len(boxes):  # Some writers give each region a column.
            found["values"] = found["values"].T
    if "labels" in found:
        found["labels"] = found["labels"].astype(np.int64)
    return found


def read_npz(path: Path) -> Iterator[Record]:
    """A file an image, named by its id. `path` is one file or a folder of them."""

    def read(file: Path) -> Columns:
        with np.load(file, allow_pickle=False) as arrays:
            return _columns(_by_role(arrays))

    files = sorted(path.rglob("[!.]*.[nN][pP][zZ]")) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path} holds no .npz files; for photographs, use `kg features extract`")
    with progress(f"reading {path.name}", len(files)) as advance:
        names = [file.relative_to(path if path.is_dir() else path.parent).with_suffix("").as_posix() for file in files]
        for file, key in zip(files, keys_of_files(names), strict=True):
            yield Record(str(file), key, partial(read, file))
            advance(1)


class _PlainUnpickler(pickle.Unpickler):
    """Reads numbers, text and containers, and can call nothing."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only plain data is read")


def _rows_from_pickle(path: Path) -> dict[Any, int]:
    beside = path.with_name(f"{path.stem}_imgid2idx.pkl")
    if not beside.is_file():
        raise InputError(f"{path} holds no image_id, and there is no {beside.name} beside it")
    try:
        rows = _PlainUnpickler(io.BytesIO(beside.read_bytes()), encoding="latin1").load()
    except Exception as error:  # A damaged pickle raises nearly anything.
        raise InputError(f"{beside} cannot be read: {error}") from error
    if not (isinstance(rows, dict) and all(type(row) is int and row >= 0 for row in rows.values())):
        raise InputError(f"{beside} is not a dict from image ids to rows")
    return rows


def read_hdf5(path: Path) -> Iterator[Record]:
    """The layouts of the VisDial starter code, DualVD and bottom-up-attention-vqa, an image at a time."""
    import h5py

    try:
        with h5py.File(path, "r") as file:
            own = {name: file[name] for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)}
            own = {name: each for name, each in own.items() if isinstance(each, h5py.Dataset) and each.ndim}
            if outside := [name for name, each in own.items() if each.external or each.is_virtual]:
                raise ValueError(f"{outside[0]} is stored in other files, which are not followed")
            arrays, ids = _by_role(own), own.get("image_id", own.get("image_ids"))
            if arrays["values"].ndim != 3:
                raise ValueError(f"the features have shape {arrays['values'].shape}, not images x regions x numbers")
            if ids is not None and len(ids) != len(arrays["values"]):
                raise ValueError(f"{len(ids)} ids for {len(arrays['values'])} images")
            rows = _rows_from_pickle(path).items() if ids is None else zip(ids[:].ravel().tolist(), range(len(ids)))  # noqa: B905
            yield from _records(path, sorted(rows, key=lambda each: each[1]), partial(_row, arrays))
    except (OSError, ValueError, RuntimeError, KeyError, TypeError) as error:  # h5py raises all of these on damage.
        raise InputError(f"{path}: {error}") from error


def _row(arrays: dict[str, Any], row: int) -> Columns:
    if row >= min(map(len, arrays.values())):
        raise ValueError("the file has no such row")
    return _columns({role: array[row] for role, array in arrays.items()})


def _records(path: Path, rows: list[tuple[Any, int]], read: Callable[[int], Columns]) -> Iterator[Record]:
    with progress(f"reading {path.name}", len(rows)) as advance:
        for image_id, row in rows:
            whole = isinstance(image_id, float) and image_id.is_integer()
            name = image_id.decode() if isinstance(image_id, bytes) else int(image_id) if whole else image_id
            yield Record(f"{path}, row {row}", name, partial(read, row))
            advance(1)

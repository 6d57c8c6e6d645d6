"""Photographs to a table of regions, in parts that survive an interruption."""

import shutil
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np
import safetensors.numpy
import torch
import xxhash
from filelock import FileLock

from kg.common.files import new_file
from kg.common.progress import note, progress
from kg.common.tables import TableWriter, write_table
from kg.errors import InputError
from loaders.features.extractors import Extractor
from loaders.features.photographs import Photographs
from loaders.features.regions import Columns

PART = 128  # images; an interruption loses at most this many
_BATCH_PIXELS = {"cpu": 600_000, "cuda": 8_000_000}


def extract_regions(photographs: Photographs, extractor: Extractor, path: Path, dtype: str) -> list[str]:
    """Write the table at `path`, and return the names of the images that could not be read."""
    job = xxhash.xxh3_64_hexdigest(msgspec.json.encode([extractor.name, dtype, sorted(photographs.stamps.items())]))
    work, count = path.with_name(f".{path.name}.parts"), len(photographs.names)
    work.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        parts = {work / f"{job}-{start}": range(start, min(start + PART, count)) for start in range(0, count, PART)}
        todo = {file: positions for file, positions in parts.items() if not file.exists()}
        if len(todo) < len(parts):
            note(f"resuming: {count - sum(map(len, todo.values()))} of {count} images are done")
        with progress("extracting", sum(map(len, todo.values()))) as advance, ThreadPoolExecutor(8) as pool:
            for file, positions in todo.items():
                pixels = dict(
                    zip(positions, pool.map(lambda n: _read(photographs, extractor, n), positions), strict=True)
                )
                arrays: Columns = {}
                for batch in _batches(pixels, extractor):
                    for n, columns in zip(batch, extractor(torch.stack([pixels[n] for n in batch])), strict=True):
                        stored = _narrowed(columns, dtype, photographs.names[n])
                        arrays |= {f"{n}/{name}": np.ascontiguousarray(each) for name, each in stored.items()}
                    advance(len(batch))
                with new_file(file) as draft:
                    draft.write_bytes(safetensors.numpy.save(arrays))
        with write_table(path, "regions", photographs.source) as writer:
            describe(writer, extractor)
            unread = [name for file in parts for name in _append(writer, photographs, file, parts[file])]
        shutil.rmtree(work)
    return unread


def describe(writer: TableWriter, extractor: Extractor) -> None:
    writer.details = {"extractor": extractor.name, "encoder": extractor.spec, "labels": extractor.labels}


def _read(photographs: Photographs, extractor: Extractor, position: int) -> torch.Tensor:
    try:
        return extractor.pixels(photographs.read(position, extractor.size))
    except InputError as error:
        note(f"skipped: {error}")
        return torch.empty(0)


def _batches(pixels: dict[int, torch.Tensor], extractor: Extractor) -> list[list[int]]:
    by_shape = defaultdict(list)
    for position, image in pixels.items():
        if image.numel():
            by_shape[image.shape].append(position)
    size = max(_BATCH_PIXELS[torch.device(extractor.device).type] // extractor.size**2, 1)
    return [each[start : start + size] for each in by_shape.values() for start in range(0, len(each), size)]


def _narrowed(columns: Columns, dtype: str, name: str) -> Columns:
    if not np.abs(columns["values"]).max() <= np.finfo(dtype).max:
        raise InputError(f"{name}: the encoder's features are not finite in {dtype}; try --dtype float32")
    return columns | {"values": columns["values"].astype(dtype)}


def _append(writer: TableWriter, photographs: Photographs, file: Path, positions: range) -> list[str]:
    images: dict[int, Columns] = defaultdict(dict)
    for key, array in sorted(safetensors.numpy.load_file(file).items()):
        position, _, name = key.partition("/")
        images[int(position)][name] = array
    for n in sorted(images):
        writer.append_group(photographs.keys[n], **images[n])
    return [photographs.names[n] for n in positions if n not in images]

"""A folder or zip of photographs, read as people have them."""

import io
import os
import warnings
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from kg.common.files import PathLike, own_name
from kg.common.image_ids import IMAGE_SUFFIX, find_images, keys_of_files
from kg.errors import InputError

MAX_PIXELS = 120_000_000
MAX_FILE = 200_000_000  # bytes
_FORMATS = "JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF"  # Some of Pillow's others call outside programs.
_UNREAD = ".heic", ".heif", ".jxl", ".cr2", ".cr3", ".nef", ".arw", ".dng"  # Listed, so that they are reported.


def read_photograph(file: PathLike | IO[bytes], name: str, side: int | None = None) -> Image.Image:
    """Upright and in RGB, with anything transparent on white. A JPEG may be decoded no larger than `side` needs."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=_FORMATS) as opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise ValueError(f"{opened.width} x {opened.height} pixels, and the limit is {MAX_PIXELS:,}")
            if side:
                opened.draft(None, (2 * side, 2 * side))
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I"):  # Converting 16 bits to 8 would cut the values off, not scale them.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            if image.has_transparency_data:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            return image.convert("RGB")
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{name} is not an image in one of the formats {', '.join(_FORMATS)}") from error
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise InputError(f"{name} cannot be read as an image: {error}") from error


class Photographs:
    """`names` are paths within the folder or zip, and `keys` the ids that they have in a table."""

    def __init__(self, path: PathLike) -> None:
        self.path, self.source, self._archive = Path(path), own_name(path), None
        try:
            if self.path.is_dir():
                found = (Path(root, name) for root, _, names in os.walk(path, followlinks=True) for name in names)
                files = {file.relative_to(path).as_posix(): file for file in found}
                stamps = {name: _stamp(files[name]) for name in filter(_is_photograph, files)}
            else:
                self._archive = zipfile.ZipFile(path)
                members = (each for each in self._archive.infolist() if _is_photograph(each.filename))
                stamps = {each.filename: (each.file_size, each.CRC) for each in members}
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is neither a folder nor a whole zip file: {error}") from error
        if not stamps:
            raise InputError(f"{path} holds no images")
        self.names, self.stamps = sorted(stamps), stamps
        self.keys = keys_of_files(self.names)

    def find(self, ids: Iterable[object]) -> np.ndarray:
        """Each image's position, or -1."""
        return find_images({key: position for position, key in enumerate(self.keys)}, ids, self.source)

    def read(self, position: int, side: int | None = None) -> Image.Image:
        name = self.names[position]
        if self.stamps[name][0] > MAX_FILE:
            raise InputError(f"{self.path / name} is larger than {MAX_FILE:,} bytes, the limit for an image")
        try:
            file = io.BytesIO(self._archive.read(name)) if self._archive else self.path / name
        except (zipfile.BadZipFile, zlib.error, RuntimeError, NotImplementedError) as error:
            raise InputError(f"{self.path / name} cannot be unzipped: {error}") from error
        return read_photograph(file, str(self.path / name), side)


def _stamp(file: Path) -> tuple[int, int]:
    status = file.stat() if file.exists() else file.lstat()  # A broken link is reported when it is read.
    return status.st_size, status.st_mtime_ns


def _is_photograph(name: str) -> bool:
    hidden = any(part.startswith((".", "__MACOSX")) for part in name.split("/"))
    return not hidden and bool(IMAGE_SUFFIX.search(name) or name.lower().endswith(_UNREAD))

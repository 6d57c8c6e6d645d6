"""Reading users' files, and writing ours so that an interruption leaves nothing half-made."""

import codecs
import glob
import gzip
import io
import lzma
import os
import shutil
import socket
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec
import platformdirs
import psutil

from kg.common.progress import progress
from kg.errors import InputError

PathLike = str | os.PathLike[str]
Files = PathLike | Sequence[PathLike]
T = TypeVar("T")
MAX_LINE, MAX_JSON = 1 << 25, 1 << 31  # A line of 100 regions has 1.1 million characters, and VisDial's JSON 1 GB.


def listed(files: Files) -> list[Path]:
    if not (paths := [Path(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]):
        raise InputError("no file is given")
    return paths


def own_name(path: PathLike) -> str:
    """The last piece of a path, even of `.`. A link keeps its own."""
    return Path(os.path.abspath(path)).name  # noqa: PTH100


def home_folder(home: PathLike | None = None) -> Path:
    """Where state lives: the given folder, else `KG_HOME`, else the user's data folder."""
    return Path(home or os.environ.get("KG_HOME") or platformdirs.user_data_dir("conceptdialog")).expanduser().resolve()


def cache_folder() -> Path:
    """Where downloads live, shared by every `KG_HOME`."""
    return platformdirs.user_cache_path("conceptdialog", ensure_exists=True)


@contextmanager
def open_input(path: PathLike) -> Iterator[IO[bytes]]:
    """The bytes of a plain, compressed or zipped file, with a progress bar."""
    from isal.igzip_lib import IsalError
    from xopen import xopen

    path = Path(path)
    damage: tuple[Any, ...] = (
        EOFError,
        zlib.error,
        IsalError,
        zipfile.BadZipFile,
        gzip.BadGzipFile,
        lzma.LZMAError,
        NotImplementedError,
    )
    try:
        with ExitStack() as stack:
            advance = stack.enter_context(progress(f"reading {path.name}", path.stat().st_size))

            class Counted(io.FileIO):
                def readinto(self, buffer: Any) -> int | None:
                    count = super().readinto(buffer)
                    advance(count or 0)
                    return count

            file = stack.enter_context(io.BufferedReader(Counted(path), 1 << 20))
            if path.suffix.lower() == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(file))
                members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
                if len(members) != 1:
                    raise InputError(f"{path} holds {len(members)} files; unzip it and name the one to read")
                yield stack.enter_context(archive.open(members[0]))
            else:
                yield stack.enter_context(xopen(file, "rb", threads=0))
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot open {error.filename}: {error.strerror}") from error
    except damage as error:
        raise InputError(f"{path} is cut short or damaged: {error}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8") from error


def read_lines(path: PathLike) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, each with its number and without its line ending."""
    with open_input(path) as file:
        for number, line in enumerate(iter(partial(io.TextIOWrapper(file, "utf-8-sig").readline, MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise InputError(f"{path}, line {number} reaches {MAX_LINE:,} characters, the limit")
            if not line.isspace():
                yield number, line.rstrip("\n")


def holds_json(path: PathLike) -> bool:
    with open_input(path) as file:
        first = file.read(200).removeprefix(codecs.BOM_UTF8).lstrip()[:1]
    return first in (b"{", b"[") or Path(path).suffix.lower() == ".json"


def read_json(path: PathLike, kind: type[T]) -> T:
    """A user's JSON file, checked against a type. Numbers may be written as strings."""
    with open_input(path) as file:
        data = bytearray(file.read(3).removeprefix(codecs.BOM_UTF8))
        while part := file.read(1 << 24):
            data += part
            if len(data) > MAX_JSON:
                raise InputError(f"{path} holds more than {MAX_JSON:,} bytes, the limit for JSON")
        try:
            return msgspec.json.decode(data, type=kind, strict=False)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"{path}: {error}") from error


def check_format(what: object, found: int, supported: int) -> None:
    if found > supported:
        raise InputError(
            f"{what} has format {found}, and this release reads up to format {supported}; upgrade conceptdialog"
        )


class _Versioned(msgspec.Struct):
    format: int


def read_manifest(path: Path, kind: type[T], supported: int) -> T:
    """One of our own JSON files. A newer format is refused before its fields are looked at."""
    try:
        data = path.read_bytes()
        check_format(path.parent, msgspec.json.decode(data, type=_Versioned).format, supported)
        return msgspec.json.decode(data, type=kind)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(f"{path.parent} holds no {path.name}") from error
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged: {error}") from error


def _beside(path: Path) -> Path:
    """A draft's name. It tells whose it is, so that those of this machine's killed processes can be removed."""
    if path.name in ("", ".."):
        raise InputError(f"{path} cannot be written to; name a new file or folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    mine = f".{path.name}.{zlib.crc32(socket.gethostname().encode()):08x}-"
    for draft in path.parent.glob(f"{glob.escape(mine)}[0-9]*-*"):
        if not psutil.pid_exists(int(draft.name.removeprefix(mine).partition("-")[0])):
            shutil.rmtree(draft, ignore_errors=True) if draft.is_dir() else draft.unlink(missing_ok=True)
    return path.with_name(f"{mine}{os.getpid()}-{uuid.uuid4().hex[:8]}")


@contextmanager
def new_file(path: PathLike) -> Iterator[Path]:
    """A name to write to, which takes the place of `path` only if the block succeeds."""
    draft = _beside(Path(path))
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which takes the place of `path` only if the block succeeds."""
    draft = _beside(path)
    draft.mkdir()
    try:
        yield draft
        if path.exists():
            _swap(draft, path)
        else:
            draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _swap_lock(folder: Path) -> Any:
    from filelock import FileLock

    return FileLock(folder / ".swap.lock")


def _swap(draft: Path, path: Path) -> None:
    """Replacing a folder takes two renames. `finish_swaps` mends a kill between them."""
    finish_swaps(path.parent)
    with _swap_lock(path.parent):
        old = path.rename(path.with_name(f".{path.name}.replaced"))
        draft.rename(path)
        old.rename(draft)


def finish_swaps(folder: Path) -> None:
    """Put back any folder that was moved aside for one that never took its place."""
    if any(folder.glob(".*.replaced")):
        with _swap_lock(folder):
            for old in folder.glob(".*.replaced"):
                path = old.with_name(old.stem[1:])
                shutil.rmtree(old) if path.exists() else old.rename(path)


def require_empty(path: PathLike) -> Path:
    """An output folder that holds nothing that could be overwritten."""
    path = Path(path)
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path} already exists; remove it or name another folder")
    return path


def write_json(path: PathLike, value: object, indent: int = 2) -> None:
    """An `indent` of -1 writes one line with no spaces."""
    with new_file(path) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(value), indent=indent) + b"\n")

"""A resumable, verified download of the ConceptNet dump."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import requests
from filelock import FileLock

from kg.common.progress import note, progress
from kg.errors import KgError


class Download(NamedTuple):
    url: str
    size: int
    sha256: str


CONCEPTNET = Download(
    "https://s3.amazonaws.com/conceptnet/downloads/2019/edges/conceptnet-assertions-5.7.0.csv.gz",
    497_963_447,
    "accd65fe94038584295574ddc26e1500c1919c8c4532bf771811cafd0948af7e",
)


def download(what: Download, folder: Path) -> Path:
    """The file has its own name only once its SHA-256 is right. Until then it is a `.part` that a rerun continues."""
    path = folder / what.url.rsplit("/", 1)[1]
    part = path.with_name(f"{path.name}.part")
    with FileLock(f"{path}.lock"):
        if path.exists():
            path.replace(part)  # It may have been damaged since, so it goes through the same checks.
        part.touch()
        if part.stat().st_size < what.size:
            note(f"downloading {what.url} ({what.size / 1e6:.0f} MB) into {folder}")
            _continue(what, part)
        with part.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if digest != what.sha256:
            part.unlink()
            raise KgError(f"{what.url} arrived with SHA-256 {digest}, not {what.sha256}, and was thrown away")
        return part.replace(path)


def _continue(what: Download, part: Path) -> None:
    headers = {"Range": f"bytes={part.stat().st_size}-", "Accept-Encoding": "identity"}
    try:
        with requests.get(what.url, headers=headers, stream=True, timeout=60) as response:
            response.raise_for_status()
            with part.open("ab" if response.status_code == 206 else "wb") as file:
                with progress("downloading", what.size - file.tell()) as advance:
                    for chunk in response.iter_content(1 << 16):
                        advance(file.write(chunk))
                        if file.tell() > what.size:
                            return
                if file.tell() < what.size:
                    raise requests.ConnectionError("the connection closed early")
    except requests.RequestException as error:
        raise KgError(
            f"the download stopped after {part.stat().st_size:,} bytes ({error}); rerun to continue it, "
            "or fetch the file by other means and pass it to `kg load`"
        ) from error

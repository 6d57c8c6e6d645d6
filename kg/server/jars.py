"""Fetching and verifying Neo4j Community. It is GPL-3, so it is never bundled and runs as a process of its own.

`jars.txt` is the output of `mvn dependency:list -DincludeScope=runtime` for org.neo4j:neo4j, with each SHA-256.
"""

import hashlib
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from kg.common.files import cache_folder
from kg.common.progress import note, progress
from kg.errors import ServerError

VERSION = "5.26.30"


class Jar(NamedTuple):
    sha256: str
    group: str
    artifact: str
    version: str
    classifier: str

    def within(self, folder: Path) -> Path:
        return folder / f"{'-'.join(filter(None, self[1:]))}.jar"

    def matches(self, path: Path) -> bool:
        return path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256


def listed() -> list[Jar]:
    lines = Path(__file__).with_name("jars.txt").read_text().splitlines()
    return [Jar(*line.replace(" ", ":").split(":")) for line in lines]


def class_path() -> list[Path]:
    """Every jar, checked against its SHA-256. A missing or damaged one is fetched."""
    folder, jars = cache_folder() / f"neo4j-{VERSION}", listed()
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):
        if wanted := [jar for jar in jars if not jar.matches(jar.within(folder))]:
            note(f"fetching Neo4j Community {VERSION} ({len(wanted)} of {len(jars)} files) into {folder}")
            with progress("fetching Neo4j", len(wanted)) as advance, ThreadPoolExecutor(6) as pool:
                for _ in pool.map(lambda jar: fetch(jar, folder), wanted):
                    advance(1)
    return [jar.within(folder) for jar in jars]


def fetch(jar: Jar, folder: Path) -> None:
    from jgo.maven import MavenContext

    # jgo writes straight to its cache and only warns of a bad checksum, so it gets a cache that is thrown away.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        project = MavenContext(repo_cache=Path(scratch), timeout=120).project(jar.group, jar.artifact)
        try:
            path = project.at_version(jar.version).artifact(classifier=jar.classifier).resolve()
        except (OSError, RuntimeError) as error:
            raise ServerError(f"cannot fetch {jar.artifact}, a part of Neo4j; rerun to go on: {error}") from error
        if not jar.matches(path):
            raise ServerError(f"{jar.artifact} {jar.version} arrived with the wrong SHA-256 and was thrown away")
        path.replace(jar.within(folder))

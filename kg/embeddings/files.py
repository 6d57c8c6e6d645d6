"""A trained embedding on disk: `embedding.json`, and the tables `entities` and `relations`. It never changes."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash

from kg.common.files import new_folder, read_manifest, write_json
from kg.common.tables import Table, write_vectors
from kg.errors import InputError, unknown

FORMAT = 1


def vector_key(embedding: str) -> str:
    """In Neo4j, the name of the nodes' property and of its index."""
    return f"vector_{embedding}"


class EmbeddingInfo(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    id: str = ""  # a hash of the vectors, their names and the fingerprint
    name: str | None = None
    model: str
    created: str = msgspec.field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="milliseconds"))
    fingerprint: str | None  # of the graph that it was trained on; None if it was trained on files
    data: dict[str, Any]  # what it was trained on
    settings: dict[str, Any]
    metrics: dict[str, Any] = {}
    history: list[dict[str, float]] = []


class Embedding:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.info = read_manifest(folder / "embedding.json", EmbeddingInfo, FORMAT)

    @cached_property
    def entities(self) -> Table:
        return Table(self.folder / "entities")

    @cached_property
    def relations(self) -> Table:
        return Table(self.folder / "relations")

    def record_metrics(self, metrics: dict[str, Any]) -> None:
        self.info.metrics = metrics
        write_json(self.folder / "embedding.json", self.info)


class EmbeddingFolder:
    """The embeddings under one `KG_HOME`."""

    def __init__(self, home: Path) -> None:
        self.folder = home / "embeddings"

    def all(self) -> list[Embedding]:
        found = [Embedding(file.parent) for file in self.folder.glob("[!.]*/embedding.json")]
        return sorted(found, key=lambda each: each.info.created)

    def by_label(self) -> dict[str, Embedding]:
        return {label: each for each in self.all() for label in (each.info.id, each.info.name) if label}

    def open(self, name: str) -> Embedding:
        """By id or by name."""
        if name.isalnum() and (self.folder / name).is_dir():
            return Embedding(self.folder / name)
        if name not in (known := self.by_label()):
            raise unknown("embedding", name, known)
        return known[name]

    def check_free(self, name: str | None) -> None:
        if name in self.by_label():
            raise InputError(f"an embedding named {name!r} exists, and embeddings never change; choose another name")

    def save(
        self,
        info: EmbeddingInfo,
        entities: tuple[Sequence[str], np.ndarray],
        relations: tuple[Sequence[str], np.ndarray],
        more: Callable[[Path], None] | None = None,
    ) -> Embedding:
        """`more` writes further files into the folder before it appears."""
        content = xxhash.xxh3_64(msgspec.json.encode([info.fingerprint, info.name, entities[0], relations[0]]))
        for _, values in (entities, relations):
            content.update(np.ascontiguousarray(values).data)
        info.id = info.id or content.hexdigest()[:12]
        if not (self.folder / info.id).exists():
            with new_folder(self.folder / info.id) as draft:
                write_vectors(draft / "entities", *entities, source=f"embedding {info.id}")
                write_vectors(draft / "relations", *relations, source=f"embedding {info.id}")
                write_json(draft / "embedding.json", info)
                if more:
                    more(draft)
        return Embedding(self.folder / info.id)

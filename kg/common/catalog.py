"""The stored tables of one `KG_HOME`, by name."""

from typing import Any

from kg.common.files import PathLike, finish_swaps, home_folder
from kg.common.tables import Table
from kg.embeddings.files import EmbeddingFolder
from kg.errors import InputError, unknown


class Catalog:
    def __init__(self, home: PathLike | None = None) -> None:
        self.home = home_folder(home)
        self.folder = self.home / "features"

    def names(self) -> list[str]:
        finish_swaps(self.folder)
        return sorted(file.parent.name for file in self.folder.glob("[!.]*/table.json"))

    def open(self, name: str, kind: str | None = None) -> Table:
        if name not in self.names():
            raise unknown("feature table", name, self.names())
        table = Table(self.folder / name)
        if kind not in (None, table.info.kind):
            raise InputError(f"the table {name!r} holds {table.info.kind}, and {kind} are needed here")
        return table

    def vectors(self, name: str) -> Table:
        """A table of vectors, or the entities of the embedding with this name or id."""
        if name in self.names():
            return self.open(name, "vectors")
        embeddings = EmbeddingFolder(self.home).by_label()
        if name not in embeddings:
            raise unknown("vector table or embedding", name, [*self.names(), *embeddings])
        return embeddings[name].entities

    def describe(self, name: str) -> dict[str, Any]:
        info = self.open(name).info
        return {"name": name} | {key: getattr(info, key) for key in ("kind", "count", "dim", "source", "extractor")}

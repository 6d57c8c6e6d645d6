"""What decides a subgraph, other than the dialog's text."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
import xxhash

from kg.errors import InputError, unknown
from kg.relations import SYMMETRIC_MERGED

NO_LIMIT = 1_000_000
Limit = Annotated[int, msgspec.Meta(ge=1, le=NO_LIMIT)]


class SubgraphOptions(msgspec.Struct, frozen=True):
    max_nodes: Limit = 45  # seeds a round
    max_edges: Limit = 45  # edges a seed
    threshold: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None  # None: the lower quartile of the scores
    score: Literal["cosine", "translation"] = "cosine"
    relations: str | list[str] = "all"
    embedding: str | None = None  # None: the graph's default
    language: Annotated[str, msgspec.Meta(pattern=r"^[a-z-]+$")] = "en"

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "SubgraphOptions":
        """Checked options. A value of None means the default."""
        for name in given.keys() - set(cls.__struct_fields__):
            raise unknown("subgraph option", name, cls.__struct_fields__)
        try:
            return msgspec.convert({name: value for name, value in given.items() if value is not None}, cls)
        except msgspec.ValidationError as error:
            raise InputError(f"bad subgraph option: {error}") from error


class Pin(msgspec.Struct, frozen=True):
    """Everything that a subgraph depends on besides its text, with no default left open."""

    fingerprint: str
    revision: str
    grounder: str
    options: SubgraphOptions
    concepts: int  # the graph's count; ids are below it
    relations: list[str]  # the graph's merged relations

    def digest(self) -> str:
        return xxhash.xxh3_64_hexdigest(msgspec.json.encode(self))

    def edge_types(self) -> list[str]:
        """The name of each `edge_type`: the relations, their inverses, and `self`."""
        return [*self.relations, *(f"inv_{name}" for name in self.relations), "self"]

    def inverses(self) -> list[int]:
        """For each `edge_type`, the type of the same edge's message the other way."""
        count = len(self.relations)
        forward = [n if name in SYMMETRIC_MERGED else n + count for n, name in enumerate(self.relations)]
        return [*forward, *range(count), 2 * count]

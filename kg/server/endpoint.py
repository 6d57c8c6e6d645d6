"""Where a Neo4j is, and how to log in."""

import os
from dataclasses import dataclass, field

from kg.errors import InputError


@dataclass(frozen=True)
class Endpoint:
    uri: str
    username: str = "neo4j"
    password: str = field(default="", repr=False)
    database: str | None = None

    def __post_init__(self) -> None:
        if "@" in self.uri:  # The address is printed in messages and by `kg server status`.
            raise InputError("NEO4J_URI cannot hold a login; give it as NEO4J_USERNAME and NEO4J_PASSWORD")

    @classmethod
    def from_environment(cls) -> "Endpoint | None":
        get = os.environ.get
        if not (uri := get("NEO4J_URI")):
            return None
        return cls(uri, get("NEO4J_USERNAME") or "neo4j", get("NEO4J_PASSWORD", ""), get("NEO4J_DATABASE") or None)

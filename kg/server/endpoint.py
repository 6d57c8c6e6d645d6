"""Where a Neo4j is, and how to log in."""

import os
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Endpoint:
    uri: str
    username: str = "neo4j"
    password: str = field(default="", repr=False)
    database: str | None = None

    @classmethod
    def from_environment(cls) -> "Endpoint | None":
        get = os.environ.get
        if not (uri := get("NEO4J_URI")):
            return None
        return cls(uri, get("NEO4J_USERNAME") or "neo4j", get("NEO4J_PASSWORD", ""), get("NEO4J_DATABASE") or None)

"""The node that records what is loaded. Every reader looks at it, so that none sees a half-switched graph."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from kg.common.files import check_format
from kg.errors import ServerError

if TYPE_CHECKING:
    from kg.server.database import Database

FORMAT = 1
READY = "ready"


class Facts(msgspec.Struct, frozen=True):
    """What the facts come to. It is rewritten whole whenever they change."""

    revision: str
    concepts: int
    merged_edges: int
    counts: dict[str, int]  # assertions by relationship type
    languages: dict[str, int]  # concepts by language
    relations: list[str]  # merged names; a triple holds a position in this list


class State(msgspec.Struct, frozen=True):
    fingerprint: str
    source: str
    facts: Facts
    checksum: str | None = None
    embedding: str | None = None  # the default


def check_ready(found_format: int | None, phase: str | None) -> None:
    check_format("the graph", found_format or FORMAT, FORMAT)
    if phase is None:
        raise ServerError("no graph is loaded; run `kg load`")
    if phase != READY:
        raise ServerError("a load is switching graphs; if it was interrupted, run `kg load` again to finish it")


def read_node(db: "Database") -> tuple[dict[str, Any], str]:
    """The node's properties, and the database's bookmark."""
    rows, bookmark = db.run("OPTIONAL MATCH (s:KgState) RETURN properties(s)", {})
    return rows[0][0] or {}, bookmark


def parse(node: Mapping[str, Any]) -> State:
    check_ready(node.get("format"), node.get("phase"))
    facts = msgspec.json.decode(node["facts"], type=Facts)
    return State(node["fingerprint"], node["source"], facts, node.get("checksum"), node.get("embedding"))


def properties(state: State) -> dict[str, Any]:
    fields = msgspec.structs.asdict(state) | {"facts": msgspec.json.encode(state.facts).decode()}
    return fields | {"format": FORMAT, "phase": READY}


def update(db: "Database", **changes: Any) -> None:
    db.write("MERGE (s:KgState) SET s += $changes", changes=changes)

"""The node that records what is loaded. Every reader looks at it, so that none sees a half-switched graph."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from kg.common.files import check_format
from kg.errors import ServerError, unknown

if TYPE_CHECKING:
    from kg.server.database import Database

FORMAT = 1
READY = "ready"
_READ = """
OPTIONAL MATCH (s:KgState)
RETURN s {.*, scorings: COLLECT { MATCH (k:KgScore) RETURN [k.embedding, k.score, k.threshold] }}
"""


class Facts(msgspec.Struct, frozen=True):
    """What the facts come to. It is rewritten whole whenever they change."""

    revision: str
    concepts: int
    merged_edges: int
    counts: dict[str, int]  # assertions by relationship type
    languages: dict[str, int]  # concepts by language
    relations: list[str]  # merged names; a triple holds a position in this list

    def require_language(self, language: str) -> None:
        if language not in self.languages:
            raise unknown("language", language, self.languages)


class Scoring(NamedTuple):
    """One kind of score of one embedding. Its :KgScore node appears only when every merged edge has the score."""

    embedding: str
    score: str
    threshold: float = 0.0

    @property
    def key(self) -> str:
        return f"{self.score}_{self.embedding}"


class State(msgspec.Struct, frozen=True):
    fingerprint: str
    source: str
    facts: Facts
    checksum: str | None = None
    embedding: str | None = None  # the default
    scorings: list[Scoring] = []

    def scoring(self, embedding: str | None, score: str) -> Scoring | None:
        return next((each for each in self.scorings if each[:2] == (embedding, score)), None)


def check_ready(found_format: int | None, phase: str | None) -> None:
    check_format("the graph", found_format or FORMAT, FORMAT)
    if phase is None:
        raise ServerError("no graph is loaded; run `kg load`")
    if phase != READY:
        raise ServerError("a load is switching graphs; if it was interrupted, run `kg load` again to finish it")


def read_node(db: "Database") -> tuple[dict[str, Any], str]:
    """The node's properties, and the database's bookmark."""
    rows, bookmark = db.run(_READ, {})
    return rows[0][0] or {}, bookmark


def parse(node: Mapping[str, Any]) -> State:
    check_ready(node.get("format"), node.get("phase"))
    facts = msgspec.json.decode(node["facts"], type=Facts)
    scorings = [Scoring(*each) for each in node["scorings"]]
    return State(node["fingerprint"], node["source"], facts, node.get("checksum"), node.get("embedding"), scorings)


def properties(state: State) -> dict[str, Any]:
    fields = msgspec.structs.asdict(state) | {"facts": msgspec.json.encode(state.facts).decode()}
    del fields["scorings"]  # They are nodes of their own.
    return fields | {"format": FORMAT, "phase": READY}


def update(db: "Database", **changes: Any) -> None:
    db.write("MERGE (s:KgState) SET s += $changes", changes=changes)

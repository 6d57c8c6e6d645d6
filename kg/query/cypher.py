"""Users' own Cypher."""

from collections.abc import Iterator, Mapping
from typing import Any

import neo4j
from neo4j.graph import Node, Path, Relationship

from kg import state as states
from kg.errors import within
from kg.query.ask import edge
from kg.server.database import Database

TIME_LIMIT = 60.0  # seconds; 0 means none


def stream(
    db: Database, query: str, parameters: Mapping[str, Any], write: bool, timeout: float
) -> Iterator[dict[str, Any]]:
    within("timeout", timeout, 0, 1e6)
    # This also finds the server again if it has moved: a user's query may not be safe to repeat, so it gets one try.
    if "phase" in (node := states.read_node(db)[0]):
        states.check_ready(node.get("format"), node["phase"])
    with db.session(write=write, fetch_size=2000) as session:
        result = session.run(neo4j.Query(query, timeout=timeout), dict(parameters))
        keys = result.keys()
        for record in result:
            yield dict(zip(keys, map(_value, record), strict=True))


def _value(value: Any) -> Any:
    """Nodes become their properties, facts become `Edge`, and a path the list of its nodes and relationships."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Relationship):
        start, end = (node.get("uri") if node is not None else None for node in value.nodes)
        return (
            edge([start, value.type, end, dict(value)])
            if start and end
            else {"type": value.type, **_value(dict(value))}
        )
    if isinstance(value, Path):
        return [
            _value(value.start_node),
            *(_value(each) for step in zip(value, value.nodes[1:], strict=True) for each in step),
        ]
    if isinstance(value, Node | dict):
        return {key: _value(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_value(each) for each in value]
    return value.iso_format() if hasattr(value, "iso_format") else value

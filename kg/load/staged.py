"""Loading through Cypher, on a server that may hold other data.

The new graph is built under the label :KgStaged. The switch is too large for one transaction, so it is recorded
in the state node and made in steps that are safe to repeat; readers refuse the graph until it is done.
"""

import secrets

import msgspec
import polars as pl

from kg import state as states
from kg.common.files import check_format
from kg.common.progress import note, progress
from kg.embeddings.files import vector_key
from kg.errors import ServerError
from kg.load.assertions import Tables
from kg.load.bulk import AWAIT_INDEXES, CREATE_INDEX
from kg.server.database import Database, quoted, sendable
from kg.state import State

BATCH = 10_000
OURS = "c.uri STARTS WITH '/c/'"

_CREATE_CONCEPTS = """
UNWIND range(0, size($id) - 1) AS i
CREATE (c:KgStaged {uri: $uri[i], id: $id[i], degree: $degree[i], name: $name[i], language: $language[i]})
RETURN collect(id(c))
"""
_RETIRE = f"MATCH (c:Concept) WHERE {OURS} WITH c LIMIT {BATCH} SET c:KgRetired REMOVE c:Concept RETURN count(*)"
_PROMOTE = f"MATCH (c:KgStaged) WITH c LIMIT {BATCH} SET c:Concept REMOVE c:KgStaged RETURN count(*)"
_FINISH = """
MATCH (s:KgState) SET s = $properties
WITH s CALL () { MATCH (old:KgScore|KgEmbedding) DELETE old } RETURN 1
"""
# Links between other data and our concepts move to the new concept with the same URI.
_MOVE_LINKS = f"""
MATCH (old:KgRetired)-[r]-(other:!KgRetired) MATCH (new:Concept {{uri: old.uri}}) WITH * LIMIT {BATCH}
WITH r, CASE startNode(r) WHEN old THEN [new, other] ELSE [other, new] END AS ends
WITH r, ends[0] AS a, ends[1] AS b
CREATE (a)-[moved:$(type(r))]->(b) SET moved = properties(r) DELETE r RETURN count(*)
"""


def load_staged(db: Database, tables: Tables, state: State) -> None:
    recover(db)
    node = states.read_node(db)[0]
    if "phase" not in node and db.read(f"MATCH (c:Concept) WHERE {OURS} RETURN 1 LIMIT 1"):
        raise ServerError(
            "this database has :Concept nodes with ConceptNet URIs that conceptdialog did not load, and a load would "
            "replace them; delete them first, or use another database"
        )
    token = secrets.token_hex(8)
    states.update(db, loading=token)
    _remove(db, "KgStaged")
    try:
        _stage(db, tables)
        pending = msgspec.json.encode(states.properties(state)).decode()
        claim = "MATCH (s:KgState {loading: $token}) SET s.phase = 'retiring', s.pending = $pending RETURN 1"
        if not db.write(claim, token=token, pending=pending):
            raise ServerError("another load began on this database while this one ran; it takes this one's place")
    except ServerError as error:
        raise ServerError(f"{error}\nThe previous graph is whole; the next load removes what this one left.") from error
    recover(db)


def recover(db: Database) -> None:
    """Finish a recorded switch, if there is one, and clear away the graph that it replaced."""
    node = states.read_node(db)[0]
    check_format("the graph", node.get("format", states.FORMAT), states.FORMAT)
    if node.get("phase") == "retiring":
        db.write_until_done(_RETIRE)
        states.update(db, phase="promoting")
    if node.get("phase") in ("retiring", "promoting"):
        note("switching to the new graph")
        for (embedding,) in db.read("MATCH (e:KgEmbedding) RETURN e.id"):
            db.write(f"DROP INDEX {quoted(vector_key(embedding))} IF EXISTS")
        db.write_until_done(_PROMOTE)
        db.write(CREATE_INDEX)
        db.write(AWAIT_INDEXES)
        db.write(_FINISH, properties=msgspec.json.decode(node["pending"]))
    if db.read("MATCH (c:KgRetired) RETURN 1 LIMIT 1"):
        db.write_until_done(_MOVE_LINKS)
        _remove(db, "KgRetired")
        if kept := db.read("MATCH (c:KgRetired) RETURN count(c)")[0][0]:
            note(f"{kept} concepts that the new graph lacks are linked to other data, and stay as :KgRetired")


def _remove(db: Database, label: str) -> None:
    """Delete these nodes and the relationships among them, but nothing that joins them to other data."""
    with db.session(write=True) as session:
        for pattern in (f"(:{label})-[x]->(:{label})", f"(x:{label}) WHERE NOT EXISTS {{ (x)--() }}"):
            session.run(f"MATCH {pattern} CALL (x) {{ DELETE x }} IN TRANSACTIONS OF {BATCH} ROWS").consume()


def _stage(db: Database, tables: Tables) -> None:
    # CREATE is not safe to repeat, so these go through one session, with no second try.
    total = len(tables.concepts) + len(tables.assertions)
    with db.session(write=True) as session, progress("writing the graph", total) as advance:
        nodes: list[int] = []
        for part in tables.concepts.iter_slices(BATCH):
            nodes += session.run(_CREATE_CONCEPTS, sendable(part.to_dict(as_series=False))).value()[0]
            advance(len(part))
        node_of = pl.Series(nodes)
        rows = tables.assertions.with_columns(
            node_of.gather(tables.assertions[end]).alias(end) for end in ("start", "end")
        )
        values = ", ".join(f"{name}: ${name}[i]" for name in rows.drop("type", "start", "end").columns)
        for (kind,), of_kind in rows.partition_by("type", as_dict=True, include_key=False).items():
            query = (
                "UNWIND range(0, size($start) - 1) AS i MATCH (a:KgStaged) WHERE id(a) = $start[i] "
                f"MATCH (b:KgStaged) WHERE id(b) = $end[i] CREATE (a)-[:{quoted(kind)} {{{values}}}]->(b)"
            )
            for part in of_kind.iter_slices(BATCH):
                session.run(query, sendable(part.to_dict(as_series=False))).consume()
                advance(len(part))

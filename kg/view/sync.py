"""After a write by any client, brings ids, the merged view and scores up to date.

Three tests, each dearer than the last: has anything been written (a bookmark), did it touch the facts (a checksum),
and what exactly differs (the whole graph).
"""

from typing import TYPE_CHECKING

import msgspec
import numpy as np
import polars as pl
import xxhash

from kg import state as states
from kg.common.progress import note
from kg.embeddings import deploy
from kg.errors import GraphChanged
from kg.server.batches import pages_by_uri, write_rows
from kg.server.database import Database
from kg.state import State
from kg.view import snapshot
from kg.view.merge import merge

if TYPE_CHECKING:
    from kg.graph import Graph

# Squaring keeps a swap of two edges' ends from leaving the sum as it was.
_EDGE_SUMS = """
MATCH (a:Concept)-[r]->(b:Concept)
WITH r, (id(a) * 1000003 + id(b) * 7919 + 1) % 2147483647 AS ends
WITH type(r) AS type, count(*) AS count, sum(ends * ends % 2147483647) AS ends,
     sum(toIntegerOrNull(r.triple) % 2147483647 * ends % 2147483647) AS triples
RETURN type, count, ends, triples ORDER BY type
"""
_SET_CONCEPT = """
MATCH (c:Concept) WHERE id(c) = $node[i]
SET c.id = $id[i], c.degree = $degree[i], c.language = split(c.uri, '/')[2],
    c.name = coalesce(c.name, replace(split(c.uri, '/')[3], '_', ' '))
"""


def checksum(db: Database) -> str:
    """Two hashes joined by a colon: one of the facts, and one of what we derive from them."""
    facts, derived = xxhash.xxh3_64(), xxhash.xxh3_64()
    for uris, ids in pages_by_uri(db, "sum(toIntegerOrNull(c.id) * (id(c) + 1) % 2147483647)"):
        facts.update(msgspec.json.encode(uris))
        derived.update(msgspec.json.encode(ids))
    for *edges, triples in db.read(_EDGE_SUMS):
        facts.update(msgspec.json.encode(edges))
        derived.update(msgspec.json.encode(triples))
    return f"{facts.hexdigest()}:{derived.hexdigest()}"


def synchronise(graph: "Graph") -> State:
    """Only a repair takes the lock, so that readers do not wait for a load or for scores being written."""
    db = graph.db
    for _ in range(5):
        node, bookmark = states.read_node(db)
        state = states.parse(node)
        if graph.is_checked(state, bookmark) or (before := checksum(db)) == state.checksum:
            graph.mark_checked(state, bookmark)
            return state
        with graph.write_lock():
            if states.read_node(db)[0] != node:  # Another process has repaired or replaced the graph.
                continue
            facts = _repair(graph, state)
            after = checksum(db)
            unchanged = after.split(":")[0] == before.split(":")[0]
            state = msgspec.structs.replace(state, facts=facts, checksum=after if unchanged else None)
            states.update(db, facts=states.properties(state)["facts"], checksum=state.checksum)
    raise GraphChanged("another client keeps changing the facts; try again when it has finished")


def _dense_ids(ids: np.ndarray) -> np.ndarray:
    """Keep every id that can be kept. New concepts get the next ones, and the last fill the holes of deleted ones.

    >>> _dense_ids(np.array([-1, 0, 0, 2, 9])).tolist()
    [1, 0, 3, 2, 4]
    """
    keep = (ids >= 0) & (ids < len(ids)) & pl.Series(ids).is_first_distinct().to_numpy()
    dense = ids.copy()
    dense[~keep] = np.setdiff1d(np.arange(len(ids)), ids[keep], assume_unique=True)
    return dense


def _repair(graph: "Graph", state: State) -> states.Facts:
    note("bringing the merged view up to date")
    db = graph.db
    # Until the repair is whole no checksum may match, even if the facts are put back as they were.
    states.update(db, checksum=None)
    concepts = snapshot.read_concepts(db)
    concepts = concepts.with_columns(old_id="id", id=_dense_ids(concepts["id"].to_numpy())).sort("id")
    scorings = deploy.repairable_scorings(graph, state)
    columns = {"relationship": snapshot.RELATIONSHIP, "type": snapshot.TYPE, "old": snapshot.TRIPLE}
    columns |= {"start": snapshot.START, "end": snapshot.END}
    columns |= {each.key: snapshot.score_column(each.key) for each in scorings}
    # Sorted so that an assertion that carries an edge goes on carrying it.
    assertions = snapshot.read_assertions(db, concepts, columns).sort(pl.col("old") < 0, "relationship")
    view = merge(concepts["uri"], assertions, state.facts.relations)

    concepts = concepts.with_columns(old_degree="degree", degree=view.degree)
    stale = concepts.filter((pl.col("id") != pl.col("old_id")) | (pl.col("degree") != pl.col("old_degree")))
    write_rows(db, "updating concepts", _SET_CONCEPT, stale.select("node", "id", "degree"))
    carried = view.triple >= 0
    wanted = {"triple": (view.triple, assertions["old"].to_numpy())}
    for scoring in scorings:
        scores = np.full(len(assertions), -1.0)
        scores[carried] = deploy.compute(graph, scoring, concepts["uri"], view.triple[carried], view.facts.relations)
        wanted[scoring.key] = scores, assertions[scoring.key].to_numpy()
    for key, (new, old) in wanted.items():
        rows = assertions.select("relationship", value=pl.Series(new)).filter(new != old)
        deploy.set_on_relationships(db, key, rows.with_columns(pl.when(pl.col("value") >= 0).then("value")))
    return view.facts

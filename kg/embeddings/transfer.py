"""An embedding's vectors into Neo4j, and out of it onto a machine that lacks their files."""

from typing import TYPE_CHECKING

import msgspec
import numpy as np

from kg.common.files import check_format
from kg.common.threads import in_batches
from kg.embeddings import files
from kg.embeddings.files import Embedding, EmbeddingInfo, vector_key
from kg.errors import NotFound
from kg.server.database import quoted

if TYPE_CHECKING:
    import polars as pl

    from kg.graph import Graph

_SET_VECTOR = """
UNWIND range(0, size($node) - 1) AS i MATCH (c:Concept) WHERE id(c) = $node[i]
CALL db.create.setNodeVectorProperty(c, $key, $vector[i])
"""


def upload(graph: "Graph", embedding: Embedding) -> None:
    from kg.view import snapshot

    db, info = graph.db, embedding.info
    if db.read("MATCH (e:KgEmbedding {id: $id}) RETURN e.id", id=info.id):
        return
    concepts = snapshot.read_concepts(db)
    rows = concepts.select("node", row=embedding.entities.positions(concepts["uri"]))
    rows = rows.filter(rows["row"] >= 0)

    def write(part: "pl.DataFrame") -> None:
        vectors = embedding.entities.values[part["row"].to_numpy()]
        db.write(_SET_VECTOR, key=vector_key(info.id), node=part["node"].to_list(), vector=vectors.tolist())

    in_batches("writing vectors", rows.sort("node"), 200_000 // embedding.entities.info.dim + 1, write)
    db.write(
        "MERGE (e:KgEmbedding {id: $id}) SET e.info = $info, e.relations = $relations, e.vectors = $vectors",
        id=info.id,
        info=msgspec.json.encode(info).decode(),
        relations=embedding.relations.keys,
        vectors=embedding.relations.values.ravel().tolist(),
    )


def obtain(graph: "Graph", name: str) -> Embedding:
    """An embedding from this machine's files, else copied from the server, where another machine put it."""
    try:
        return graph.embeddings.open(name)
    except NotFound:
        if not (
            rows := graph.db.read("MATCH (e:KgEmbedding {id: $id}) RETURN e.info, e.relations, e.vectors", id=name)
        ):
            raise
    from kg.server.batches import pages_by_uri

    text, relations, relation_values = rows[0]
    info = msgspec.json.decode(text, type=EmbeddingInfo)
    check_format(f"the embedding {name}", info.format, files.FORMAT)
    vector = f"c.{quoted(vector_key(name))}"
    uris, parts = [], []
    for _, having, vectors in pages_by_uri(
        graph.db, f"collect(CASE WHEN {vector} IS NOT NULL THEN uri END), collect({vector})", 2000
    ):
        uris += having
        parts += [np.array(vectors, np.float32)] if vectors else []
    entities = np.concatenate(parts)
    translations = np.array(relation_values, np.float32).reshape(len(relations), -1)
    return graph.embeddings.save(info, (uris, entities), (relations, translations))

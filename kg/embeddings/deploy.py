"""An embedding's life in Neo4j: scores on the relationships, vectors on the nodes, and which is the default."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import polars as pl

from kg import state as states
from kg.common.files import check_format
from kg.common.progress import note
from kg.common.threads import in_batches
from kg.embeddings import files
from kg.embeddings.files import Embedding, EmbeddingInfo
from kg.embeddings.scores import DROPPED_SHARE, aligned, concept_vectors, edge_scores
from kg.errors import InputError, NotFound
from kg.server.batches import pages_by_uri, write_rows
from kg.server.database import Database, quoted
from kg.state import Scoring, State
from kg.view import snapshot

if TYPE_CHECKING:
    from kg.graph import Graph

_SET_VECTOR = """
UNWIND range(0, size($node) - 1) AS i MATCH (c:Concept) WHERE id(c) = $node[i]
CALL db.create.setNodeVectorProperty(c, $key, $vector[i])
"""


def vector_key(embedding: str) -> str:
    return f"vector_{embedding}"


def repairable_scorings(graph: "Graph", state: State) -> list[Scoring]:
    """Scores whose vectors this machine cannot get are given up. Whoever has them writes them again on next use."""
    kept = []
    for each in state.scorings:
        try:
            obtain(graph, each.embedding)
            kept.append(each)
        except NotFound:
            graph.db.write("MATCH (s:KgScore {embedding: $id}) DELETE s", id=each.embedding)
    return kept


def set_on_relationships(db: Database, key: str, rows: pl.DataFrame) -> None:
    """`rows` has `relationship` and `value`; a null removes the property."""
    query = f"MATCH ()-[r]->() WHERE id(r) = $relationship[i] SET r.{quoted(key)} = $value[i]"
    write_rows(db, f"writing {key}", query, rows.sort("relationship"))


def compute(
    graph: "Graph", scoring: Scoring, uris: pl.Series, triples: np.ndarray, relations: Sequence[str]
) -> np.ndarray:
    embedding = obtain(graph, scoring.embedding)
    translations = None
    if scoring.score == "translation":
        if embedding.info.model != "TransE" or embedding.info.data.get("view") != "merged":
            raise InputError(f"the translation score needs TransE on the merged view, which {scoring.embedding} is not")
        translations = aligned(embedding.relations, relations)[0]
    return edge_scores(concept_vectors(embedding.entities, uris.to_list(), triples), triples, relations, translations)


def ensure_scores(graph: "Graph", name: str, score: str) -> Scoring:
    """Write an embedding's scores unless they are there."""
    with graph.write_lock():
        info, state = obtain(graph, name).info, graph.state()
        if info.fingerprint != state.fingerprint:
            trained_on = f"the graph {info.fingerprint}" if info.fingerprint else "files"
            raise InputError(
                f"the embedding {name} was trained on {trained_on}, not on this graph ({state.fingerprint})"
            )
        if found := state.scoring(info.id, score):
            return found
        concepts = snapshot.read_concepts(graph.db)
        edges = snapshot.read_merged(graph.db, concepts)
        scoring = Scoring(info.id, score)
        scores = compute(graph, scoring, concepts["uri"], edges["triple"].to_numpy(), state.facts.relations)
        scoring = scoring._replace(threshold=float(np.quantile(scores, DROPPED_SHARE)) if len(scores) else 0.0)
        set_on_relationships(graph.db, scoring.key, edges.select("relationship", value=pl.Series(scores)))
        graph.db.write(
            "MERGE (s:KgScore {embedding: $embedding, score: $score}) SET s.threshold = $threshold", **scoring._asdict()
        )
        return scoring  # If the facts changed meanwhile, the next repair mends these scores with the rest.


def use(graph: "Graph", name: str, *, as_default: bool = True) -> Scoring:
    """Scores come first and the default changes in one write, so subgraphs need not wait for the vectors."""
    with graph.write_lock():
        scoring = ensure_scores(graph, name, "cosine")
        if as_default:
            states.update(graph.db, embedding=scoring.embedding)
        _write_vectors(graph, obtain(graph, scoring.embedding))
    graph.state()  # Every write calls for a check of the facts. Pay for it here, rather than in the next command.
    return scoring


def _write_vectors(graph: "Graph", embedding: Embedding) -> None:
    db, info = graph.db, embedding.info
    if db.read("MATCH (e:KgEmbedding {id: $id}) RETURN e.id", id=info.id):
        return
    concepts = snapshot.read_concepts(db)
    rows = concepts.select("node", row=embedding.entities.positions(concepts["uri"])).filter(pl.col("row") >= 0)

    def write(part: pl.DataFrame) -> None:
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


def build_index(graph: "Graph", name: str) -> str:
    """Index an embedding's vectors for approximate search, and wait until that is done."""
    embedding = obtain(graph, use(graph, name, as_default=False).embedding)
    key = vector_key(embedding.info.id)
    note("building the vector index; at ConceptNet's size this takes many minutes")
    config = f"`vector.dimensions`: {embedding.entities.info.dim}, `vector.similarity_function`: 'cosine'"
    graph.db.write(
        f"CREATE VECTOR INDEX {quoted(key)} IF NOT EXISTS FOR (c:Concept) ON c.{quoted(key)} "
        f"OPTIONS {{indexConfig: {{{config}, `vector.quantization.enabled`: false}}}}"
    )
    graph.db.write("CALL db.awaitIndex($name, 36000)", name=key)
    return key


def obtain(graph: "Graph", name: str) -> Embedding:
    """An embedding from this machine's files, else copied from the server, where another machine put it."""
    try:
        return graph.embeddings.open(name)
    except NotFound:
        if not (
            rows := graph.db.read("MATCH (e:KgEmbedding {id: $id}) RETURN e.info, e.relations, e.vectors", id=name)
        ):
            raise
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

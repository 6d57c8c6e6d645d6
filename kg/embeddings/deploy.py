"""An embedding's life in Neo4j: scores on the relationships, the vector index, and which is the default."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from kg import state as states
from kg.common.progress import note
from kg.embeddings.files import vector_key
from kg.embeddings.scores import DROPPED_SHARE, aligned, concept_vectors, edge_scores
from kg.embeddings.transfer import obtain, upload
from kg.errors import InputError, NotFound
from kg.server.batches import write_rows
from kg.server.database import Database, quoted
from kg.state import Scoring, State
from kg.view import snapshot

if TYPE_CHECKING:
    from kg.graph import Graph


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
        upload(graph, obtain(graph, scoring.embedding))
    graph.state()  # Every write calls for a check of the facts. Pay for it here, rather than in the next command.
    return scoring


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

"""Builds subgraphs from the graph in Neo4j."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from kg.common.tables import Table
from kg.dialogs import Dialog
from kg.embeddings.files import Embedding
from kg.embeddings.transfer import obtain
from kg.errors import GraphChanged
from kg.relations import choose_merged, types_behind
from kg.state import Scoring, State
from kg.subgraphs.cache import Cache
from kg.subgraphs.cut import cut
from kg.subgraphs.entry import Entry
from kg.subgraphs.fetch import Neighbourhood, fetch
from kg.subgraphs.ground import Mention, grounder_id
from kg.subgraphs.options import Pin, SubgraphOptions
from kg.subgraphs.service import Subgraphs

if TYPE_CHECKING:
    from kg.graph import Graph


def live_source(graph: "Graph", given: Mapping[str, Any]) -> "LiveSource":
    """Pin the graph as it is now, with these options."""
    options, state = SubgraphOptions.parse(given), graph.state()
    facts = state.facts
    relations = choose_merged(options.relations, facts.relations)
    facts.require_language(options.language)
    embedding = options.embedding or state.embedding or graph.default_embedding()
    scoring = state.scoring(embedding, options.score) or _write_scores(graph, embedding, options.score)
    threshold = scoring.threshold if options.threshold is None else options.threshold
    options = msgspec.structs.replace(options, relations=relations, embedding=scoring.embedding, threshold=threshold)
    pinned = Pin(state.fingerprint, facts.revision, grounder_id(), options, facts.concepts, facts.relations)
    return LiveSource(graph, pinned, types_behind(relations, facts.counts))


def _write_scores(graph: "Graph", embedding: str, score: str) -> Scoring:
    from kg.embeddings.deploy import ensure_scores  # It imports polars, which one subgraph should not wait for.

    return ensure_scores(graph, embedding, score)


def round_seeds(utterances: Iterable[Sequence[Mention]], max_nodes: int) -> list[list[str]]:
    """After each question, the most recently mentioned concepts, with the latest last."""
    recent: dict[str, None] = {}
    rounds = []
    for position, mentions in enumerate(utterances):
        for mention in mentions:
            recent.pop(mention.concept, None)
            recent[mention.concept] = None
        if position % 2:
            rounds.append(list(recent)[-max_nodes:])
    return rounds


@dataclass(frozen=True)
class LiveSource:
    graph: "Graph"
    pin: Pin
    types: list[str]  # the relationship types that make up the pin's relations

    def subgraphs(self) -> Subgraphs:
        return Subgraphs(self.pin, Cache.of_home(self.graph.home), self)

    def _check_unchanged(self, bookmark: str | None = None) -> State:
        """Called after reading, so that nothing read from other facts is ever cached under the pin."""
        state = self.graph.state(bookmark)
        if (state.fingerprint, state.facts.revision) != (self.pin.fingerprint, self.pin.revision):
            self.graph.grounder(self.pin.revision, self.pin.options.language).forget()
            raise GraphChanged(
                f"the graph's facts changed (revision {self.pin.revision} is now {state.facts.revision}), so subgraphs "
                "that are not cached cannot be built as they were pinned; start again on the present graph"
            )
        return state

    def build(self, dialogs: Sequence[Dialog]) -> tuple[list[Entry], dict[int, str]]:
        options = self.pin.options
        assert options.threshold is not None and options.embedding is not None
        scoring = Scoring(options.embedding, options.score, options.threshold)
        texts = [dialog.utterances() for dialog in dialogs]
        distinct = {text for utterances in texts for text in utterances}
        mentions = self.graph.grounder(self.pin.revision, options.language).ground(distinct)
        seeds = [round_seeds((mentions[text] for text in utterances), options.max_nodes) for utterances in texts]
        used = set[str]().union(*chain.from_iterable(seeds))
        ids = {each.concept: each.id for text in distinct for each in mentions[text] if each.concept in used}
        around = fetch(self.graph.db, ids, self.types, self.pin, scoring)
        state = self._check_unchanged(around.bookmark if around else None)
        if not (around and state.scoring(options.embedding, options.score)):  # Loading the same facts drops them.
            _write_scores(self.graph, options.embedding, options.score)
            return self.build(dialogs)
        entries = list(cut(around, seeds, options.threshold, options.max_edges))
        return entries, _uris_used(around, entries)

    def uris(self, ids: Sequence[int]) -> dict[int, str]:
        query = "MATCH (c:Concept) WHERE c.uri STARTS WITH '/c/' AND c.id IN $ids RETURN c.id, c.uri"
        rows = self.graph.db.read(query, ids=ids)
        self._check_unchanged()
        return {row[0]: row[1] for row in rows}

    def _embedding(self) -> Embedding:
        assert self.pin.options.embedding is not None
        return obtain(self.graph, self.pin.options.embedding)

    def vectors(self) -> Table:
        return self._embedding().entities

    def relation_vectors(self) -> Table:
        return self._embedding().relations


def _uris_used(around: Neighbourhood, entries: Sequence[Entry]) -> dict[int, str]:
    used = np.isin(around.ids, np.concatenate([entry.concept for entry in entries]))
    return {int(around.ids[n]): around.uris[n] for n in np.flatnonzero(used).tolist()}

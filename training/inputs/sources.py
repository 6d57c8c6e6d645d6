"""The tables and subgraphs of one training, for Visual Dialog and VQA alike."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import torch

from encoders.knowledge import GraphSizes
from kg.common.files import PathLike
from kg.common.progress import note
from kg.common.tables import Table
from kg.errors import InputError
from kg.subgraphs.service import Subgraphs
from loaders.batches import Grounded
from loaders.features.store import FeatureStore
from loaders.vocabulary import Vocabulary
from training.inputs.knowledge import batcher, edge_vectors, message_types, new_subgraphs
from training.inputs.words import starting_words
from training.runs import Run, RunInfo, TablePin
from training.settings import SupervisedSettings

if TYPE_CHECKING:
    from kg.graph import Graph


class Sources:
    """`gnn` names the knowledge encoder, if there is one. `concepts_as_words` joins concept vectors to the words."""

    def __init__(
        self,
        settings: SupervisedSettings,
        features: str,
        gnn: str | None,
        *,
        concepts_as_words: bool = False,
        words: str | Sequence[str] = (),
        concepts: str | None = None,
        subgraph_options: Mapping[str, Any] | None = None,
        bundle: PathLike | None = None,
        graph: "Graph | None" = None,
    ) -> None:
        if settings.subgraphs == "shuffled" and not gnn:
            raise InputError("this model has no graph to shuffle; choose one with a GNN, or for VQA add --knowledge")
        store = FeatureStore(graph.home if graph else None)
        self.settings, self._bundle, self._concepts = settings, bundle, concepts
        self.regions = store.open(features, "regions")
        self._words = {name: store.vectors(name) for name in ([words] if isinstance(words, str) else words)}
        self._width = 0 if self._words and not settings.word_encoder else settings.word_width
        self.subgraphs: Subgraphs | None = None
        self.vectors: Table | None = None
        self.sizes: GraphSizes | None = None
        self.edge_types: tuple[int, ...] | None = None
        if gnn and settings.subgraphs != "none":
            self.subgraphs = new_subgraphs(graph, bundle, subgraph_options or {})
            self.vectors, pin = store.vectors(concepts) if concepts else self.subgraphs.vectors(), self.subgraphs.pin
            relation = self.subgraphs.relation_vectors().info.dim if gnn == "transe" else 0
            widths = self.vectors.info.dim, settings.width, len(pin.edge_types()), relation
            self.sizes = GraphSizes(*widths, settings.heads, settings.bases)
            self.edge_types = message_types(pin, settings.gnn_relations)
        elif concepts_as_words and concepts:
            self._words[concepts] = store.vectors(concepts)
        elif concepts_as_words:
            note("the words start from the graph's embedding; for Numberbatch, name its table with --concepts")
            self._words["the embedding"] = new_subgraphs(graph, bundle, subgraph_options or {}).vectors()
        elif concepts or subgraph_options or bundle:
            note("this model uses no graph, so the options for concepts and subgraphs have no effect")

    @property
    def reading(self) -> dict[str, Any]:
        """The options for a data set."""
        label_seeds = self.settings.label_seeds and self.subgraphs is not None
        if label_seeds and not self.regions.info.labels:
            note(f"the table {self.regions.path.name!r} has no named labels, so only the text gives seeds")
        return {"max_regions": self.settings.max_regions, "label_seeds": label_seeds and bool(self.regions.info.labels)}

    def words(self, vocabulary: Vocabulary) -> torch.Tensor:
        return starting_words(vocabulary, self._words, self.settings.word_encoder, self._width)

    def connect(self, model: torch.nn.Module, *sets: Grounded[Any]) -> None:
        """Give the data sets their subgraphs, and the model its relation vectors."""
        if not (self.subgraphs and self.vectors):
            return
        for data in sets:
            data.graphs = batcher(self.subgraphs, self.vectors, self.settings, self.subgraphs.pin)
            if self._bundle:  # A bundle can build nothing, so this refuses a miss before the first step.
                self.subgraphs.warm(data.grounded)
        if graphs := sets[0].graphs:
            graphs(sets[0].grounded[:100], sets[0].grounded)
            if not graphs.coverage():
                raise InputError(
                    f"the table {self.vectors.path.name!r} has no vector for the first subgraphs' concepts"
                )
            note(f"{graphs.coverage():.1%} of the first subgraphs' concepts have their own or their words' vectors")
        from encoders.knowledge.transe import TranslationGNN

        for module in model.modules():
            if isinstance(module, TranslationGNN):
                module.relations.copy_(edge_vectors(self.subgraphs))

    def keep(self, run: Run) -> None:
        """A run has its own copy of the concept vectors, so that a later experiment never alters it."""
        if self.vectors:
            self.vectors.copy_to(run.concepts)

    def describe(self, task: str, shape: Any, **more: Any) -> RunInfo:
        vectors = self.vectors
        return RunInfo(
            task=task,
            settings=msgspec.to_builtins(self.settings),
            architecture=asdict(shape),
            regions=TablePin.of(self.regions.path.name, self.regions),
            words=[TablePin.of(*item) for item in self._words.items()],
            concepts=TablePin.of(self._concepts or vectors.info.source, vectors) if vectors else None,
            pin=self.subgraphs.pin if self.subgraphs else None,
            bundle=str(Path(self._bundle).resolve()) if self._bundle else None,
            **more,
        )

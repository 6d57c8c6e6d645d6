"""A finished Visual Dialog or VQA run, opened again."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec
from torch import nn

from encoders.knowledge import MakeGNN
from kg.common.files import PathLike
from kg.common.tables import Table
from kg.errors import InputError
from loaders.batches import Grounded
from loaders.features.store import FeatureStore
from loaders.graphs import GraphBatcher
from loaders.hub import PieceVocabulary, choose_device
from loaders.vocabulary import Vocabulary
from training.inputs.knowledge import batcher, subgraphs_of_run
from training.inputs.plugin import OWN, choose_gnn
from training.results import Answer
from training.runs import Run, TablePin
from training.settings import SupervisedSettings

if TYPE_CHECKING:
    from kg.dialogs import Dialog
    from kg.graph import Graph


class Trained:
    """`features` names the table of regions where it is not the run's own, and `gnn` is the user's own class again."""

    TASK: ClassVar[str]
    SETTINGS: ClassVar[type[SupervisedSettings]]

    def __init__(
        self,
        folder: PathLike,
        *,
        features: str | None = None,
        bundle: PathLike | None = None,
        graph: "Graph | None" = None,
        gnn: str | MakeGNN | None = None,
    ) -> None:
        self.run, self._bundle, self._graph = Run(folder), bundle, graph
        self.info = self.run.read(self.TASK)
        self.run.require_finished()
        assert self.info.regions is not None
        self.pinned, self._features = self.info.regions, features or self.info.regions.name
        self.settings: Any = msgspec.convert(self.info.settings, self.SETTINGS)
        own = self.info.pin is not None and self.settings.gnn_name() == OWN
        if own != (gnn is not None):
            raise InputError(
                f"{folder} was trained with a GNN of your own; evaluate, predict and chat take it as --gnn FILE:CLASS"
                if own
                else f"{folder} has no GNN of your own, so leave out --gnn"
            )
        self.model: Any = self._make_model(choose_gnn(gnn)[1] if gnn else None)
        self.run.load_weights(self.model)
        self.model.to(choose_device()).eval()
        words = self.info.vocabulary
        self.vocabulary = Vocabulary(words) if words else PieceVocabulary(self.run.tokenizer.resolve())

    def _make_model(self, gnn: MakeGNN | None) -> nn.Module:
        raise NotImplementedError

    def ask(self, regions: Table, dialog: "Dialog", graphs: GraphBatcher | None) -> Answer:
        """Answer the dialog's last question, about the image of that id in the table."""
        raise NotImplementedError

    def regions(self) -> Table:
        return FeatureStore(self._graph.home if self._graph else None).open(self._features, "regions")

    def reading(self, regions: Table) -> dict[str, Any]:
        """The options for a data set."""
        label_seeds = self.settings.label_seeds and self.info.pin is not None and self.pinned.labelled
        return {"vocabulary": self.vocabulary, "max_regions": self.settings.max_regions, "label_seeds": label_seeds}

    def check_regions(self, regions: Table, place: str) -> None:
        found, pinned = TablePin.of(regions.path.name, regions), self.pinned
        if found.id != pinned.id and not (found.extractor and found.extractor == pinned.extractor):
            raise InputError(
                f"{place}: its regions are in the table {regions.path.name!r}, which is not the one that "
                f"{self.run.folder} was trained on, nor of the same extractor ({found.extractor or 'unnamed'}, against "
                f"{pinned.extractor or 'unnamed'})"
            )
        if found.id != pinned.id and found.layout != pinned.layout:
            raise InputError(
                f"{place}: its regions in {found.name!r} have {found.layout}, and the run needs {pinned.layout}"
            )

    def graphs(self, dialogs: Sequence["Dialog"] = ()) -> GraphBatcher | None:
        """Subgraphs for these dialogs, or with none for any text."""
        if not (self.info.pin and self.info.concepts):
            return None
        subgraphs = subgraphs_of_run(self.run, self.info, dialogs, self._graph, self._bundle)
        vectors = Table(self.run.concepts.resolve(), self.info.concepts.id)
        return batcher(subgraphs, vectors, self.settings, self.info.pin)

    def _connect(self, data: Grounded[Any]) -> None:
        self.check_regions(data.regions, data.place(0))
        data.graphs = self.graphs(data.grounded)

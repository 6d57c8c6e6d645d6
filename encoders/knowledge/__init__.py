"""Knowledge encoders. Each is made from `GraphSizes`, and maps a `Subgraph` and its questions to a row a seed."""

from collections.abc import Callable
from functools import partial

from torch import nn

from encoders.knowledge.base import GraphSizes, Subgraph
from encoders.knowledge.gat import SeedGAT
from encoders.knowledge.gcn import QuestionGCN, SelectingGCN
from encoders.knowledge.passing import QuestionPassing
from encoders.knowledge.rgcn import SeedRGCN
from encoders.knowledge.transe import TranslationGNN

__all__ = ["GNNS", "GraphSizes", "MakeGNN", "Subgraph"]

MakeGNN = Callable[[GraphSizes], nn.Module]
GNNS: dict[str, MakeGNN] = {
    "gcn": QuestionGCN,
    "gcn-select": SelectingGCN,
    "gat": SeedGAT,
    "gat-q": partial(SeedGAT, with_question=True),
    "rgcn": SeedRGCN,
    "mp": QuestionPassing,
    "transe": TranslationGNN,
}

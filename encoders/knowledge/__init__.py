"""Knowledge encoders. Each is made from `GraphSizes`, and maps a `Subgraph` and its questions to a row a seed."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name

from torch import nn

from encoders.knowledge.subgraph import GraphSizes, Subgraph

__all__ = ["GNNS", "GraphSizes", "MakeGNN", "Subgraph"]

MakeGNN = Callable[[GraphSizes], nn.Module]


def _make(name: str, sizes: GraphSizes, **options: bool) -> nn.Module:
    """PyG takes longer to import than torch does, so a model with no graph does not wait for it."""
    return resolve_name(f"{__name__}.{name}")(sizes, **options)


GNNS: dict[str, MakeGNN] = {
    "gcn": partial(_make, "gcn:QuestionGCN"),
    "gcn-select": partial(_make, "gcn:SelectingGCN"),
    "gat": partial(_make, "gat:SeedGAT"),
    "gat-q": partial(_make, "gat:SeedGAT", with_question=True),
    "rgcn": partial(_make, "rgcn:SeedRGCN"),
    "mp": partial(_make, "passing:QuestionPassing"),
    "transe": partial(_make, "transe:TranslationGNN"),
}

"""Real PyKEEN models, made by name."""

import inspect
import logging
from typing import Any

import torch
from pykeen.losses import CrossEntropyLoss, Loss, MarginRankingLoss, NSSALoss
from pykeen.models import Model, model_resolver
from torch import Tensor

from kg.errors import InputError, unknown
from training.embed.algebra import algebra_of
from training.embed.data import Triples
from training.embed.settings import EmbedSettings

logging.getLogger("pykeen").setLevel(logging.ERROR)


def model_name(name: str) -> str:
    """As PyKEEN spells it."""
    try:
        return str(model_resolver.lookup(name).__name__)
    except KeyError:
        raise unknown("model", name, (each.__name__ for each in model_resolver)) from None


def pykeen_loss(settings: EmbedSettings) -> Loss:
    if settings.loss == "margin":
        return MarginRankingLoss(settings.margin)
    return NSSALoss(settings.margin, settings.scale) if settings.loss == "adversarial" else CrossEntropyLoss()


def make_model(data: Triples, settings: EmbedSettings) -> Model:
    kind = model_resolver.lookup(settings.model)
    options = dict(settings.model_options)
    if algebra_of(settings.model, settings.norm):
        if options:
            raise InputError(f"{settings.model} trains on the fast path, which takes no model_options")
        options = {"entity_initializer": torch.nn.init.zeros_}  # The fast path sets the starting values.
        if settings.model == "TransE":
            options["scoring_fct_norm"] = settings.norm
        if settings.model in ("TransE", "DistMult") and not settings.normalise:
            options["entity_constrainer"] = None
    if "embedding_dim" in inspect.signature(kind).parameters:
        options.setdefault("embedding_dim", settings.dim)
    factory = data.factory(reciprocal=settings.reciprocal)
    try:
        return kind(triples_factory=factory, loss=pykeen_loss(settings), random_seed=settings.seed, **options)
    except (TypeError, ValueError, AttributeError, AssertionError) as error:
        raise InputError(
            f"PyKEEN cannot make {settings.model} from these triples and settings ({error}); "
            "some models need reciprocal=true, model_options, or data other than triples"
        ) from error


@torch.no_grad()
def vectors_of(model: Any, reciprocal: bool) -> tuple[Tensor, Tensor]:
    """A row of real numbers for each entity and relation of any model: its first representation, flattened."""
    model.eval()

    def rows(representations: torch.nn.ModuleList, count: int) -> Tensor:
        if not len(representations):
            return torch.zeros(count, 1)
        x = representations[0](indices=None).detach()
        return (torch.view_as_real(x) if x.is_complex() else x).reshape(len(x), -1).float().cpu()

    relations = rows(model.relation_representations, model.num_relations)
    return rows(model.entity_representations, model.num_entities), relations[:: 2 if reciprocal else 1]

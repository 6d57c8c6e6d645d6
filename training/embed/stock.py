"""Training of any other PyKEEN model, by PyKEEN's own loop."""

from collections.abc import Callable

import torch
from pykeen.models import Model
from pykeen.training import SLCWATrainingLoop

from training.embed.data import Triples
from training.embed.settings import EmbedSettings


class StockTrainer:
    """Has the face of `FastTrainer`. Gradients are dense, so it is much slower on a large graph."""

    def __init__(self, model: Model, data: Triples, settings: EmbedSettings) -> None:
        self.settings = settings
        self.factory = data.factory(reciprocal=settings.reciprocal)
        self.optimizer = torch.optim.Adagrad(model.get_grad_params(), weight_decay=settings.weight_decay)
        self.loop = SLCWATrainingLoop(
            model=model,
            triples_factory=self.factory,
            optimizer=self.optimizer,
            negative_sampler_kwargs={"num_negs_per_pos": settings.negatives},
            automatic_memory_optimization=False,
        )
        self.state = {str(n): each["sum"] for n, each in enumerate(self.optimizer.state.values())}

    def epoch(self, number: int, epochs: int, advance: Callable[[float], None]) -> float:
        settings = self.settings
        self.optimizer.param_groups[0]["lr"] = settings.learning_rate * (1 - settings.decay * number / epochs)
        losses = self.loop.train(
            self.factory,
            num_epochs=self.loop._epoch + 1,
            batch_size=min(settings.batch_size, 512, max(self.factory.num_triples // 16, 16)),
            continue_training=True,
            use_tqdm=False,
            num_workers=0,  # With k workers PyKEEN trains on only the first 1/k of the triples.
            pin_memory=False,
        )
        advance(self.factory.num_triples)
        return float(losses[-1]) if losses else float("nan")

"""The fast training step: sparse updates and shared negatives, written straight into a PyKEEN model's tables.

Stock PyKEEN makes a dense gradient of the whole entity table for every batch. Here a step touches only the rows
that it reads, and a chunk of triples is scored against one set of negatives by a matrix product.
"""

from collections.abc import Callable

import msgspec
import torch
from pykeen.models import Model
from torch import Tensor
from torch.nn import functional as F

from training.embed.algebra import Algebra, tables_of, unit_phases
from training.embed.losses import ranking_loss
from training.embed.settings import EmbedSettings


class FastTrainer:
    def __init__(self, model: Model, algebra: Algebra, triples: Tensor, settings: EmbedSettings) -> None:
        if settings.loss == "adversarial" and algebra.norm is None:  # The margin is a distance, and these have none.
            settings = msgspec.structs.replace(settings, margin=0.0)
        self.algebra, self.settings = algebra, settings
        self.entities, self.relations = tables_of(model)
        self.triples = triples.to(self.entities.device)
        # Adagrad with one accumulator a row, which costs 1% of the table's memory rather than 100%.
        self.state = {
            "entities": self.entities.new_zeros(len(self.entities)),
            "relations": self.relations.new_zeros(len(self.relations)),
        }
        for table in (self.entities, self.relations):
            table.normal_(0, settings.init_scale)
        # From random rotations or signs, the few steps of a sparse epoch cannot find their way.
        self.relations += self.relations.new_tensor(algebra.identity).repeat(
            self.relations.shape[1] // len(algebra.identity)
        )
        # A relation that multiplies has numbers near 1, many times those of an entity, and needs steps to match.
        self.relation_rate = 5 if any(algebra.identity) else 1
        if settings.normalise:
            F.normalize(self.entities, out=self.entities)
        if algebra.rotates:
            self.relations.copy_(unit_phases(self.relations))

    def epoch(self, number: int, epochs: int, advance: Callable[[float], None]) -> float:
        """Visit each triple once, and return the mean loss."""
        settings, count = self.settings, len(self.triples)
        size = min(settings.batch_size, max(count // 16, 16))  # A small graph still gets several steps.
        chunk = min(settings.chunk, size)
        order = torch.randperm(count, device=self.triples.device)
        whole = count - count % chunk
        total, done = self.entities.new_zeros(()), 0
        for rows in (*order[:whole].split(size - size % chunk), order[whole:]):
            if len(rows):
                rate = settings.learning_rate * (1 - settings.decay * (number + done / count) / epochs)
                total += self.step(self.triples[rows].view(-1, min(chunk, len(rows)), 3), rate)
                done += len(rows)
                advance(len(rows))
        return float(total) / (2 * count)

    def _negatives(self, chunks: int) -> Tensor:
        count, wanted, device = len(self.entities), self.settings.negatives, self.entities.device
        if wanted >= count:
            return torch.arange(count, device=device).expand(chunks, -1)
        frequent = round(wanted * self.settings.frequent_negatives)
        ends = torch.randint(2 * len(self.triples), (chunks, frequent), device=device)
        uniform = torch.randint(count, (chunks, wanted - frequent), device=device)
        return torch.cat([self.triples[ends // 2, ends % 2 * 2], uniform], 1)

    def step(self, triples: Tensor, rate: float) -> Tensor:
        """`triples` is [chunks, N, 3]. Each is asked both ways: for its tail, and for its head."""
        settings, algebra = self.settings, self.algebra
        head, relation, tail = triples.unbind(-1)
        asked, answer = torch.cat([head, tail], 1), torch.cat([tail, head], 1)
        negatives = self._negatives(len(triples))
        given, others = (F.embedding(ids, self.entities).requires_grad_() for ids in (asked, negatives))
        relations = self.relations.detach().requires_grad_()
        anchors = F.dropout(given, settings.dropout)
        ways = algebra.both_ways(relations, settings.reciprocal)
        queries = algebra.query(anchors, F.embedding(torch.cat([2 * relation, 2 * relation + 1], 1), ways))

        negative = algebra.grid(queries, F.dropout(others, settings.dropout))
        negative = negative.masked_fill(negatives[:, None] == answer[..., None], -torch.inf)
        if settings.self_negative:
            own = algebra.pairs(queries, F.dropout(given, settings.dropout)).masked_fill(asked == answer, -torch.inf)
            negative = torch.cat([negative, own[..., None]], -1)
        answers = F.dropout(given, settings.dropout).roll(head.shape[1], 1)
        loss = ranking_loss(algebra.pairs(queries, answers), negative, settings)
        of_given, of_others, of_relations = torch.autograd.grad(loss, [given, others, relations])

        if settings.weight_decay:
            of_given = of_given.add(given.detach(), alpha=settings.weight_decay)
        rows, slot = torch.cat([asked.flatten(), negatives.flatten()]).unique(return_inverse=True)
        gradient = self.entities.new_zeros(len(rows), self.entities.shape[1])
        gradient.index_add_(0, slot[: asked.numel()], of_given.flatten(0, 1))
        gradient.index_add_(0, slot[asked.numel() :], of_others.flatten(0, 1))
        self._update("entities", rows, gradient, rate)
        self._update(
            "relations", torch.arange(len(relations), device=rows.device), of_relations, rate * self.relation_rate
        )
        return loss.detach()

    def _update(self, name: str, rows: Tensor, gradient: Tensor, rate: float) -> None:
        table, state = getattr(self, name), self.state[name]
        state[rows] = squares = state[rows] + torch.linalg.vector_norm(gradient, dim=1).square_() / gradient.shape[1]
        values = table.index_select(0, rows).addcmul_(gradient, (squares + 1e-10).rsqrt_()[:, None], value=-rate)
        if name == "entities" and self.settings.normalise:
            values.mul_(torch.linalg.vector_norm(values, dim=1, keepdim=True).clamp_min_(1e-12).reciprocal_())
        if name == "relations" and self.algebra.rotates:
            values = unit_phases(values)
        if table.is_cpu:  # NumPy copies whole rows, where torch goes number by number.
            table.numpy()[rows.numpy()] = values.numpy()
        else:
            table.index_copy_(0, rows, values)

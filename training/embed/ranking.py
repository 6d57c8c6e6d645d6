"""Exact filtered ranking. Ties count half, as in PyKEEN's "realistic" rank."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from kg.common.progress import progress
from training.embed.algebra import Algebra, algebra_of, tables_of
from training.embed.data import Triples, as_queries
from training.embed.settings import EmbedSettings

if TYPE_CHECKING:
    from pykeen.models import Model

SIDES = "tail", "head"


class Ranker:
    """Ranks against every entity, leaving out the other true answers in train, valid and test."""

    def __init__(self, model: "Model", data: Triples, settings: EmbedSettings, memory_mb: int = 256) -> None:
        self.model, self.data, self.settings = model, data, settings
        self.floats = max(memory_mb, 1) << 18
        self.algebra = algebra_of(settings.model, settings.norm)

    @torch.no_grad()
    def ranks(self, triples: np.ndarray) -> np.ndarray:
        """[2, triples]: the rank of the tail, and of the head."""
        self.model.eval()
        columns = as_queries(triples)
        columns_and_known = *columns, *self.data.known_answers(*columns[:2])
        given, way, answer, query, known = (torch.from_numpy(x).to(self.model.device) for x in columns_and_known)
        size = 512 if self.algebra else max(self.floats // (8 * len(self.data.entities) * self.settings.dim), 1)
        ranks = []
        with progress("ranking", len(given)) as advance:
            for start in range(0, len(given), size):
                part = slice(start, start + size)
                low, high = torch.searchsorted(query, query.new_tensor([start, start + size])).tolist()
                arguments = given[part], way[part], answer[part], (query[low:high] - start, known[low:high])
                ranks.append(self._by_algebra(self.algebra, *arguments) if self.algebra else self._by_model(*arguments))
                advance(len(ranks[-1]))
        return torch.cat(ranks).view(2, -1).cpu().numpy()

    @torch.no_grad()
    def scores(self, given: Tensor, way: Tensor) -> Tensor:
        """[queries, entities], by PyKEEN's own scoring."""
        count = len(self.data.entities)
        scores = torch.empty(len(given), count, device=given.device)
        width = max(self.floats // (8 * self.settings.dim), 1)
        options = {"slice_size": width} if width < count else {}
        for side in (0, 1):
            if (rows := way % 2 == side).any():
                pairs = torch.stack([given[rows], way[rows] // 2], 1)
                scores[rows] = (
                    self.model.predict_h(pairs.flip(1), **options) if side else self.model.predict_t(pairs, **options)
                )
        return scores

    def _by_model(self, given: Tensor, way: Tensor, answer: Tensor, known: tuple[Tensor, Tensor]) -> Tensor:
        scores = self.scores(given, way)
        truth = scores.gather(1, answer[:, None])
        scores[known] = torch.nan
        return 1 + (scores > truth).sum(1).double() + (scores == truth).sum(1) / 2

    def _by_algebra(
        self, algebra: Algebra, given: Tensor, way: Tensor, answer: Tensor, known: tuple[Tensor, Tensor]
    ) -> Tensor:
        """One pass over all pairs settles every candidate that is clearly better or worse. PyKEEN scores the few
        within rounding error of the truth, so that ties and near ties come out as they do there."""
        entities, relations = tables_of(self.model)
        queries = algebra.query(entities[given], algebra.both_ways(relations, self.settings.reciprocal)[way])
        leads = (_manhattan_leads if algebra.norm == 1 else _product_leads)(algebra, queries, entities, answer)
        exact_truth = self._exact(given, way, answer)
        ranks = torch.ones(len(given), dtype=torch.float64, device=given.device)
        for start, stop, left_out in self._blocks(len(entities), len(given), known):
            lead = leads(slice(start, stop)).clamp_(-1, 1).trunc_()
            lead[left_out] = -1
            balance, settled = lead.sum(1), lead.abs_().sum(1)
            ranks += (settled + balance) / 2
            rows = (settled < stop - start).nonzero()[:, 0]
            for close in (lead[rows] == 0).nonzero().split(max(self.floats // (8 * entities.shape[1]), 1)):
                if len(row := rows[close[:, 0]]):
                    scores = self._exact(given[row], way[row], start + close[:, 1])
                    ranks.index_add_(0, row, ((scores - exact_truth[row]).sign().double() + 1) / 2)
        return ranks

    def _blocks(
        self, entities: int, queries: int, known: tuple[Tensor, Tensor]
    ) -> Iterator[tuple[int, int, tuple[Tensor, Tensor]]]:
        most = self.floats // 4 if self.model.device.type != "cpu" else min(self.floats // 4, 1 << 21)  # cache-sized
        size = max(most // queries, 1)
        answer, order = known[1].sort()
        edges = torch.searchsorted(answer, torch.arange(0, entities + size, size, device=answer.device)).tolist()
        for start, low, high in zip(range(0, entities, size), edges, edges[1:], strict=False):
            yield start, min(start + size, entities), (known[0][order[low:high]], answer[low:high] - start)

    def _exact(self, given: Tensor, way: Tensor, candidate: Tensor) -> Tensor:
        if self.settings.reciprocal:
            return self.model.score_hrt(torch.stack([given, way, candidate], 1))[:, 0]
        triples = torch.stack([given, way // 2, candidate], 1)
        return self.model.score_hrt(torch.where(way[:, None] % 2 == 1, triples.flip(1), triples))[:, 0]

    def evaluate(self, split: str, sample: int | None = None) -> dict[str, Any]:
        """Metrics overall, by side and by relation. With `sample`, of that many triples drawn with a fixed seed."""
        triples = self.data.splits[split]
        sampled = sample is not None and sample < len(triples)
        if sampled:
            triples = triples[np.random.default_rng(0).permutation(len(triples))[:sample]]
        result: dict[str, Any] = {"split": split, "triples": len(triples), "sampled": sampled}
        if not len(triples):
            return result
        ranks, relation = self.ranks(triples), triples[:, 1]
        return (
            summarise(ranks)
            | result
            | {
                "sides": {side: summarise(part) for side, part in zip(SIDES, ranks, strict=True)},
                "relations": {
                    self.data.relations[n]: summarise(ranks[:, relation == n]) | {"triples": int((relation == n).sum())}
                    for n in np.unique(relation)
                },
            }
        )


def _product_leads(algebra: Algebra, queries: Tensor, entities: Tensor, answer: Tensor) -> Callable[[slice], Tensor]:
    """A function from a block of candidates to each one's lead over the truth, in units of the rounding error."""
    lengths = torch.linalg.vector_norm(entities, dim=1)
    offsets = -lengths.square() / 2 if algebra.norm else torch.zeros_like(lengths)  # -|q - e|^2 / 2, less a constant
    truth = (queries * entities[answer]).sum(1) + offsets[answer]
    error = (2e-7 * entities.shape[1] ** 0.5 * (queries.norm(dim=1) + lengths.max()).square()).clamp_min(1e-20)
    left = torch.column_stack([queries, torch.ones_like(truth), -truth]) / error[:, None]
    return lambda block: left @ torch.column_stack([entities[block], offsets[block], torch.ones_like(offsets[block])]).T


def _manhattan_leads(algebra: Algebra, queries: Tensor, entities: Tensor, answer: Tensor) -> Callable[[slice], Tensor]:
    truth = algebra.pairs(queries, entities[answer])[:, None]
    error = (1e-6 * entities.shape[1] ** 0.5 * (queries.norm(1, 1, keepdim=True) - truth)).clamp_min(1e-20)
    return lambda block: algebra.grid(entities[None, block], queries[None])[0].T.sub_(truth).div_(error)


def summarise(ranks: np.ndarray, ks: Sequence[int] = (1, 3, 10)) -> dict[str, Any]:
    hits = {f"hits@{k}": float((ranks <= k).mean()) for k in ks}
    return {"mrr": float((1 / ranks).mean()), **hits, "mean_rank": float(ranks.mean())}

"""The two decoders (thesis, 5.6.1 and 5.6.2). Answers are tokens [U, L], and `options` [B, R, K] point into them."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from encoders.text import PrefixLSTM, PrefixTree

END, UNKNOWN = 0, 1  # Padding doubles as the end of an answer.


class DiscriminativeDecoder(nn.Module):
    """Scores an option by the dot product of its encoding with the round's vector."""

    def __init__(self, reader: nn.Module) -> None:
        super().__init__()
        self.lstm = reader

    def prepare(self, answers: Tensor, words: nn.Module) -> Tensor:
        """The work that depends on the answers alone, and so can be done once for many batches."""
        return torch.cat([self.lstm(part, words) for part in answers.split(16_384)])

    def forward(self, context: Tensor, prepared: Tensor, options: Tensor, wanted: Tensor, words: nn.Module) -> Tensor:
        if len(prepared) < 4096:  # One matrix product with every answer is then cheaper than a gather of rows.
            return (context @ prepared.T).gather(-1, options)
        return torch.einsum("brkd,brd->brk", F.embedding(options, prepared), context)


class GenerativeDecoder(nn.Module):
    """An LSTM language model that starts from the round's vector. An option's score is its log-likelihood.

    A round's options are read as one tree of prefixes, so those that begin alike share their steps and softmaxes.
    """

    def __init__(self, vocabulary: int, word_width: int, width: int, layers: int, own_words: bool) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary, word_width) if own_words else None
        self.start = nn.Linear(width, width)
        self.lstm = PrefixLSTM(word_width, width, layers)
        self.out = nn.Linear(width, vocabulary)

    def prepare(self, answers: Tensor, words: nn.Module) -> Tensor:
        return answers

    def forward(self, context: Tensor, prepared: Tensor, options: Tensor, wanted: Tensor, words: nn.Module) -> Tensor:
        """Only the `wanted` options are read; the others score 0."""
        rounds, root = wanted.flatten(0, 1).nonzero()[:, 0].unique(return_inverse=True)
        tree, states = self._read(context.flatten(0, 1)[rounds], root, prepared[options[wanted]], words)
        normaliser = torch.cat([self.out(part).logsumexp(1).to(self.out.weight.dtype) for part in states.split(1024)])

        def log_chance(node: Tensor, word: Tensor) -> Tensor:
            logit = (states.index_select(0, node) * self.out.weight.index_select(0, word)).sum(1) + self.out.bias[word]
            return logit - normaliser.index_select(0, node)

        totals, above = [normaliser.new_zeros(len(rounds))], 0
        for word, parent in zip(tree.words, tree.parents, strict=True):
            totals.append(totals[-1].index_select(0, parent) + log_chance(above + parent, word))
            above += len(totals[-2])
        scores = torch.cat(totals).index_select(0, tree.ends) + log_chance(tree.ends, torch.full_like(tree.ends, END))
        return scores.new_zeros(options.shape).masked_scatter(wanted, scores)

    def _read(self, context: Tensor, root: Tensor, tokens: Tensor, words: nn.Module) -> tuple[PrefixTree, Tensor]:
        tree, table = PrefixTree.of(tokens, self.out.out_features, root, len(context)), self.words or words
        assert isinstance(table, nn.Embedding)
        return tree, self.lstm.read(tree, table, self.start(context))

    def answer(self, context: Tensor, words: nn.Module, beam: int = 1, length: int = 20) -> Tensor:
        """The likeliest answers that a beam search finds, [N, D] -> [N, length]. A beam of 1 is greedy.

        An answer is never empty, and never holds the unknown word.
        """
        count, vocabulary = len(context), self.out.out_features
        tokens = torch.zeros(count, beam, length, dtype=torch.long, device=context.device)
        totals = F.pad(context.new_zeros(count, 1), (0, beam - 1), value=-math.inf)
        going = totals.isfinite()
        for step in range(length):
            tree, states = self._read(context, going.nonzero()[:, 0], tokens[going], words)
            chances = totals.new_full((count, beam, vocabulary), -math.inf)
            chances[..., END] = 0  # A finished answer goes on only with padding.
            chances[going] = self.out(states[tree.ends]).log_softmax(1).to(chances)
            chances[..., [UNKNOWN] if step else [UNKNOWN, END]] = -math.inf
            totals, chosen = (totals[..., None] + chances).flatten(1).topk(beam)
            tokens = tokens.take_along_dim((chosen // vocabulary)[..., None], 1)
            tokens[..., step] = chosen % vocabulary
            if not (going := (tokens[..., step] != END) & totals.isfinite()).any():
                break
        return tokens[:, 0]

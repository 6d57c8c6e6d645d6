"""Credit for an option's words that the dialog has already used, which one vector a sentence mostly loses."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_PLACES = 4  # the question, the caption, the last turn, and any turn


class Echo(nn.Module):
    """score = sum over the option's words w and the places p that hold w, of (4 u_wp + gate_p) / sqrt(words)

    The gates come from the round's vector. The factor lets a word that is seldom seen move its weight far enough.
    """

    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()
        self.word = nn.Parameter(torch.zeros(vocabulary, _PLACES))
        self.gate = nn.Linear(width, _PLACES)

    def forward(self, context: Tensor, questions: Tensor, history: Tensor, options: Tensor, wanted: Tensor) -> Tensor:
        """`options` [n, L] holds the tokens of the true entries of `wanted` [B, R, K]. Returns [B, R, K]."""
        asked, said = (
            tokens.new_zeros(*tokens.shape[:2], len(self.word), dtype=torch.uint8).scatter_(2, tokens, 1)
            for tokens in (questions, history)
        )
        turns = F.pad(said[:, 1:], (0, 0, 1, 0))
        places = asked + 2 * said[:, :1] + 4 * turns  # a bit a place
        for t in range(1, turns.shape[1]):
            turns[:, t] |= turns[:, t - 1]
        places = (places + 8 * turns).flatten(0, 1)
        places[:, :2] = 0  # padding and the unknown word
        slot = wanted.flatten().nonzero()[:, 0]
        own = slot // wanted.shape[2]
        found = places[own[:, None], options]
        option, position = found.nonzero().unbind(1)
        bits = (found[option, position, None] >> torch.arange(_PLACES, device=found.device)) & 1
        gates = self.gate(context).flatten(0, 1).index_select(0, own[option])
        credit = ((4 * self.word.index_select(0, options[option, position]) + gates) * bits).sum(1)
        credit = credit / (options > 0).sum(1)[option].to(credit.dtype).sqrt()
        return credit.new_zeros(wanted.numel()).index_add(0, slot[option], credit).view(wanted.shape)

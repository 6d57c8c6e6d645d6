"""An LSTM that reads each distinct prefix once."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class PrefixLSTM(nn.Module):
    """The last state of an `nn.LSTM` for each sentence, computed over the tree of the sentences' prefixes.

    Answers repeat and begin alike ("yes", "yes it is", "yes it does"), so the tree has far fewer nodes than the
    sentences have words, and no padding. The first layer's input map runs once a distinct word.
    """

    def __init__(self, word_width: int, width: int, layers: int = 1) -> None:
        super().__init__()
        self.width = width
        self.inputs = nn.ModuleList(nn.Linear(width if layer else word_width, 4 * width) for layer in range(layers))
        self.states = nn.ModuleList(nn.Linear(width, 4 * width, bias=False) for _ in range(layers))

    def forward(self, tokens: Tensor, words: nn.Embedding) -> Tensor:
        """`tokens` is [..., L], padded on the right with 0. Returns [..., width]; an empty sentence gives zeros."""
        levels, parents, ends = _prefix_tree(tokens.flatten(0, -2), words.num_embeddings)
        distinct, position = torch.cat(levels).unique(return_inverse=True)
        x = words(distinct)
        for layer, (inputs, states) in enumerate(zip(self.inputs, self.states, strict=True)):
            gates = inputs(x) if layer else inputs(x).index_select(0, position)
            x = _run(gates.split([len(level) for level in levels]), parents, states)
        return F.pad(x, (0, 0, 1, 0)).index_select(0, ends).view(*tokens.shape[:-1], self.width)


def _prefix_tree(tokens: Tensor, vocabulary: int) -> tuple[list[Tensor], list[Tensor], Tensor]:
    """For each depth, the word and the parent of each node; and each sentence's last node, counted from 1."""
    levels: list[Tensor] = []
    parents = []
    ends = tokens.new_zeros(len(tokens))
    alive, node, count = torch.arange(len(tokens), device=tokens.device), torch.zeros_like(ends), 1
    for column in tokens.T:
        word = column[alive]
        going = word.nonzero()[:, 0]
        if levels and not len(going):
            break
        alive = alive[going]
        pairs, node = (node[going] * vocabulary + word[going]).unique(return_inverse=True)
        levels.append(pairs % vocabulary)
        parents.append(pairs // vocabulary)
        ends[alive] = count + node
        count += len(pairs)
    return levels, parents, ends


def _run(levels: tuple[Tensor, ...], parents: list[Tensor], states: nn.Module) -> Tensor:
    outputs: list[Tensor] = []
    cells: list[Tensor] = []
    for gates, parent in zip(levels, parents, strict=True):
        if outputs:
            gates = gates + states(outputs[-1].index_select(0, parent))
        enter, forget, update, leave = gates.chunk(4, -1)
        cell = enter.sigmoid() * update.tanh()
        cells.append(cell + forget.sigmoid() * cells[-1].index_select(0, parent) if cells else cell)
        outputs.append(leave.sigmoid() * cells[-1].tanh())
    return torch.cat(outputs)

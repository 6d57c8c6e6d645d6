"""An LSTM that reads each distinct prefix once."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class PrefixTree(NamedTuple):
    """Nodes are numbered with the roots first, then depth by depth."""

    words: list[Tensor]  # for each depth, each node's last word
    parents: list[Tensor]  # and its parent's position in the depth above
    ends: Tensor  # each sentence's last node

    @classmethod
    def of(cls, tokens: Tensor, vocabulary: int, root: Tensor, roots: int) -> "PrefixTree":
        """`tokens` is [sentences, L], padded on the right with 0. Only sentences with one `root` share nodes."""
        tree = cls([], [], root.clone())
        alive, node, count = torch.arange(len(tokens), device=tokens.device), root, roots
        for column in tokens.T:
            word = column[alive]
            going = word.nonzero()[:, 0]
            if tree.words and not len(going):
                break
            alive = alive[going]
            pairs, node = (node[going] * vocabulary + word[going]).unique(return_inverse=True)
            tree.words.append(pairs % vocabulary)
            tree.parents.append(pairs // vocabulary)
            tree.ends[alive] = count + node
            count += len(pairs)
        return tree


class PrefixLSTM(nn.Module):
    """The last state of an `nn.LSTM` for each sentence, computed over the tree of the sentences' prefixes.

    Answers repeat and begin alike ("yes", "yes it is", "yes it does"), so the tree has far fewer nodes than the
    sentences have words, and no padding. The first layer's input map runs once a distinct word.
    """

    def __init__(self, word_width: int, width: int, layers: int = 1, dropout: float = 0.0) -> None:
        super().__init__()
        self.width, self.dropout = width, nn.Dropout(dropout)
        self.inputs = nn.ModuleList(nn.Linear(width if layer else word_width, 4 * width) for layer in range(layers))
        self.states = nn.ModuleList(nn.Linear(width, 4 * width, bias=False) for _ in range(layers))

    def forward(self, tokens: Tensor, words: nn.Embedding) -> Tensor:
        """`tokens` is [..., L], padded on the right with 0. Returns [..., width]; an empty sentence gives zeros."""
        flat = tokens.flatten(0, -2)
        tree = PrefixTree.of(flat, words.num_embeddings, flat.new_zeros(len(flat)), 1)
        return self.read(tree, words).index_select(0, tree.ends).view(*tokens.shape[:-1], self.width)

    def read(self, tree: PrefixTree, words: nn.Embedding, start: Tensor | None = None) -> Tensor:
        """The top layer's output at every node. `start` [roots, width] is each layer's first output and cell."""
        distinct, position = torch.cat(tree.words).unique(return_inverse=True)
        x = self.dropout(words(distinct))
        for layer, (inputs, states) in enumerate(zip(self.inputs, self.states, strict=True)):
            gates = inputs(x) if layer else inputs(x).index_select(0, position)
            x = _run(gates.split([len(level) for level in tree.words]), tree.parents, states, start)
        return torch.cat([x.new_zeros(1, self.width) if start is None else start, x])


def _run(levels: tuple[Tensor, ...], parents: list[Tensor], states: nn.Module, start: Tensor | None) -> Tensor:
    outputs = []
    output = cell = start
    for gates, parent in zip(levels, parents, strict=True):
        if output is not None:
            gates = gates + states(output.index_select(0, parent))
        enter, forget, update, leave = gates.chunk(4, -1)
        added = enter.sigmoid() * update.tanh()
        cell = added if cell is None else added + forget.sigmoid() * cell.index_select(0, parent)
        outputs.append(output := leave.sigmoid() * cell.tanh())
    return torch.cat(outputs)

"""A Hugging Face text encoder in the place of word vectors and LSTMs."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

RESERVED = 2  # Tokens 0 and 1 are padding and a hidden word, so the encoder's own ids are ours less 2.
_REMEMBERED = 500_000  # sentences


@dataclass(frozen=True)
class TextEncoderShape:
    config: dict[str, Any]
    before: tuple[int, ...]  # the ids that its tokenizer puts around a sentence
    after: tuple[int, ...]
    unknown: int
    longest: int
    tuned: bool


class SentenceEncoder(nn.Module):
    """The mean of a transformer's last layer. One that is not tuned reads each distinct sentence once."""

    def __init__(self, shape: TextEncoderShape) -> None:
        from transformers import AutoConfig, AutoModel

        super().__init__()
        self.shape = shape
        # An implementation may name code on the hub, and a run folder must never bring code in.
        config = {name: value for name, value in shape.config.items() if "implementation" not in name}
        self.transformer = AutoModel.from_config(AutoConfig.for_model(**config), trust_remote_code=False)
        self.transformer.float().requires_grad_(shape.tuned)
        self.embedding_dim: int = self.transformer.config.hidden_size
        self._memory: dict[bytes, Tensor] = {}

    def forward(self, tokens: Tensor) -> Tensor:
        """[..., L] -> [..., embedding_dim]"""
        distinct, position = tokens.flatten(0, -2)[:, : self.shape.longest].unique(dim=0, return_inverse=True)
        vectors = self._read(distinct) if self.shape.tuned else self._recall(distinct)
        return vectors.index_select(0, position).view(*tokens.shape[:-1], self.embedding_dim)

    def _recall(self, tokens: Tensor) -> Tensor:
        if len(self._memory) > _REMEMBERED:
            self._memory.clear()
        keys = [row[row > 0].tobytes() for row in tokens.cpu().numpy()]
        if new := [n for n, key in enumerate(keys) if key not in self._memory]:
            self.transformer.eval()
            self._memory.update(zip((keys[n] for n in new), self._read(tokens[new]).cpu(), strict=True))
        return torch.stack([self._memory[key] for key in keys]).to(tokens.device)

    def _read(self, tokens: Tensor) -> Tensor:
        """Sentences of one length go together, so there is no padding to compute or to mask."""
        shape, lengths = self.shape, (tokens > 0).sum(1)
        ids = (tokens - RESERVED).where(tokens >= RESERVED, shape.unknown)
        order, parts = lengths.argsort(), []
        for rows in order.split(lengths.unique(return_counts=True)[1].tolist()):
            before, after = (ids.new_tensor(each).expand(len(rows), -1) for each in (shape.before, shape.after))
            framed = torch.cat([before, ids[rows, : int(lengths[rows[0]])], after], 1)
            framed = framed if framed.shape[1] else F.pad(framed, (0, 1), value=shape.unknown)
            parts += [self.transformer(part).last_hidden_state.float().mean(1) for part in framed.split(512)]
        return torch.cat(parts).index_select(0, order.argsort())


class SentenceHead(nn.Module):
    """Maps the shared encoder's vector to one use: questions, turns or answers. It is called as `PrefixLSTM` is."""

    def __init__(self, encoded: int, width: int) -> None:
        super().__init__()
        self.map = nn.Sequential(
            nn.LayerNorm(encoded), nn.Linear(encoded, 2 * width), nn.GELU(), nn.Linear(2 * width, width), nn.Tanh()
        )

    def forward(self, tokens: Tensor, words: SentenceEncoder) -> Tensor:
        return self.map(words(tokens))

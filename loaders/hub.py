"""Pretrained models from the Hugging Face hub or a local folder. Their own code is never run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kg.common.progress import progress
from kg.errors import InputError, unknown
from loaders.vocabulary import PAD, Vocabulary

_RESERVED = "<pad>", "<unk>"


def choose_device(name: str | None = None) -> str:
    """By default, a GPU if there is one."""
    gpus = [f"cuda:{n}" for n in range(torch.cuda.device_count())]
    present = [*(["cuda"] if gpus else []), *gpus, "cpu"]
    if name and name not in present:
        raise unknown("device", name, present)
    return name or present[0]


def pretrained(kind: str, name: str | Path, **options: Any) -> Any:
    """`kind` is a class of transformers, such as `AutoModel`."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return getattr(transformers, kind).from_pretrained(str(name), trust_remote_code=False, **options)
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"cannot load {name} from the Hugging Face hub or a folder: {error}") from error


class PieceVocabulary(Vocabulary):
    """A pretrained tokenizer's pieces, numbered after our two reserved tokens."""

    def __init__(self, name: str | Path) -> None:
        self.tokenizer = pretrained("AutoTokenizer", name)
        pieces = self.tokenizer.convert_ids_to_tokens(list(range(len(self.tokenizer))))
        super().__init__([*_RESERVED, *(piece or "" for piece in pieces)])

    def encode(self, texts: Sequence[str], length: int) -> np.ndarray:
        tokens = np.full((len(texts), length), PAD, np.int32)
        for start in range(0, len(texts), 8192):
            found = self.tokenizer(list(texts[start : start + 8192]), add_special_tokens=False)["input_ids"]
            for row, ids in zip(tokens[start:], found, strict=False):
                row[: len(ids)] = [each + len(_RESERVED) for each in ids[:length]]
        return tokens

    def decode(self, tokens: Sequence[int]) -> str:
        ids = [token - len(_RESERVED) for token in tokens if token >= len(_RESERVED)]
        return self.tokenizer.decode(ids, skip_special_tokens=True).strip()

    def frame(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The ids that the tokenizer puts before and after a sentence."""
        bare, framed = (self.tokenizer("a", add_special_tokens=each)["input_ids"] for each in (False, True))
        start = framed.index(bare[0])
        return tuple(framed[:start]), tuple(framed[start + len(bare) :])


@torch.no_grad()
def word_vectors(encoder: str, words: Sequence[str], device: str | None = None) -> np.ndarray:
    """One fixed vector a word: the mean of the encoder's last layer when it reads the word alone."""
    tokenizer = pretrained("AutoTokenizer", encoder)
    model = pretrained("AutoModel", encoder, dtype=torch.float32).to(choose_device(device))
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    ids = [each or [0] for each in tokenizer(list(words), truncation=True, max_length=64)["input_ids"]]
    lengths, vectors = np.array(list(map(len, ids))), np.zeros((len(words), model.config.hidden_size), np.float32)
    with progress("encoding words", len(words)) as advance:
        for length in np.unique(lengths):  # Words of one length need no padding.
            rows = np.flatnonzero(lengths == length)
            for part in np.array_split(rows, len(rows) // 512 + 1):
                states = model(torch.tensor([ids[n] for n in part], device=model.device)).last_hidden_state
                vectors[part] = states.mean(1).cpu().numpy()
                advance(len(part))
    return vectors

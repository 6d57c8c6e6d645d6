"""Words to token numbers."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from kg.common.tables import Table
from loaders.features.vectors import find_vector

PAD, UNKNOWN = 0, 1
WORD_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"  # the default for pretrained words
_TOKEN = re.compile(r"n't\b|'\w+|\w+?(?=n't\b)|\w+|[^\w\s]")


def tokenize(text: str) -> list[str]:
    """Split as GloVe's corpus was split.

    >>> tokenize("No, I can't see it's tail")
    ['no', ',', 'i', 'ca', "n't", 'see', 'it', "'s", 'tail']
    """
    return _TOKEN.findall(text.lower().replace("\u2019", "'"))


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._numbers = {word: number for number, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    @classmethod
    def from_texts(cls, texts: Iterable[str], min_count: int = 5) -> "Vocabulary":
        counts: Counter[str] = Counter()
        for text, times in Counter(texts).items():
            for word in tokenize(text):
                counts[word] += times
        return cls(["<pad>", "<unk>", *sorted(word for word, count in counts.items() if count >= min_count)])

    def encode(self, texts: Sequence[str], length: int) -> np.ndarray:
        """[texts, length], cut or padded on the right."""
        tokens = np.full((len(texts), length), PAD, np.int32)
        for row, text in zip(tokens, texts, strict=True):
            numbers = [self._numbers.get(word, UNKNOWN) for word in tokenize(text)[:length]]
            row[: len(numbers)] = numbers
        return tokens

    def decode(self, tokens: Sequence[int]) -> str:
        return re.sub(r" (?=n't|'\w|[.,!?;:])", "", " ".join(self.words[token] for token in tokens if token != PAD))

    def vectors(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """Which words the table holds, and their vectors."""
        found = {number: find_vector(table, f"/c/en/{word}") for number, word in enumerate(self.words)}
        rows = {number: vector for number, vector in found.items() if vector is not None}
        return np.array(list(rows), np.int64), np.array(list(rows.values()), np.float32).reshape(-1, table.info.dim)

"""Where a model's words start: at random, from tables, or from a pretrained text encoder."""

from collections.abc import Mapping

import torch
from torch import nn

from encoders.pretrained import TextEncoderShape
from kg.common.progress import note
from kg.common.tables import Table
from kg.errors import InputError
from loaders.hub import PieceVocabulary, pretrained, word_vectors
from loaders.vocabulary import PAD, Vocabulary

WORD_SPREAD = 0.3  # of the numbers in a word's starting vector


def starting_words(
    vocabulary: Vocabulary, tables: Mapping[str, Table], encoder: str | None, width: int
) -> torch.Tensor:
    """`width` columns, at random or the encoder's principal components, then each table's, all of one spread.

    A word that a table lacks starts at random there.
    """
    parts = [torch.randn(len(vocabulary), width)]
    if encoder:
        vectors = torch.from_numpy(word_vectors(encoder, vocabulary.words))
        left, sizes, _ = torch.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
        components = (left * sizes)[:, :width]
        parts[0][:, : components.shape[1]] = components / components.std()
    for name, table in tables.items():
        rows, vectors = map(torch.from_numpy, vocabulary.vectors(table))
        if not len(rows):
            raise InputError(f"the table {name!r} holds none of the data's words")
        parts.append(torch.randn(len(vocabulary), table.info.dim))
        parts[-1][rows] = vectors / vectors.std().clamp_min(1e-9)
        note(f"{name} has {len(rows):,} of {len(vocabulary):,} words")
    return (torch.cat(parts, 1) * WORD_SPREAD).index_fill_(0, torch.tensor(PAD), 0)


def text_encoder(name: str, vocabulary: PieceVocabulary, tuned: bool) -> tuple[TextEncoderShape, nn.Module]:
    transformer = pretrained("AutoModel", name, dtype=torch.float32)
    if transformer.config.is_encoder_decoder:
        raise InputError(f"{name} is an encoder and a decoder; name a text encoder, such as BERT or MiniLM")
    tokenizer, config = vocabulary.tokenizer, transformer.config.to_diff_dict()
    longest = min(tokenizer.model_max_length, config.get("max_position_embeddings", 512), 512) - 4
    return TextEncoderShape(config, *vocabulary.frame(), tokenizer.unk_token_id or 0, longest, tuned), transformer

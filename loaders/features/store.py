"""The feature store: named tables of image regions, word vectors and concept vectors."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from kg.common.catalog import Catalog
from kg.common.files import Files, PathLike, listed, own_name, read_lines
from kg.common.tables import write_table
from kg.errors import InputError
from loaders.features.arrays import read_hdf5, read_npz
from loaders.features.regions import Record, import_regions, read_labels
from loaders.features.tsv import looks_like_regions, read_tsv
from loaders.features.vectors import import_vectors
from loaders.vocabulary import WORD_ENCODER

Dtype = Literal["float16", "float32"]


def _records(path: Path) -> Iterator[Record] | None:
    """None for a file of vectors."""
    if path.is_dir() or path.suffix.lower() == ".npz":
        return read_npz(path)
    if path.suffix.lower() in (".h5", ".hdf5", ".hdf"):
        return read_hdf5(path)
    return read_tsv(path) if any(looks_like_regions(line) for _, line in islice(read_lines(path), 5)) else None


class FeatureStore(Catalog):
    """The tables under `KG_HOME`, or under the given folder."""

    def _place(self, name: str, replace: bool) -> Path:
        if not re.fullmatch(r"\w[\w.-]{0,99}", name):
            raise InputError(f"{name!r} cannot name a table: use letters, digits, dots and hyphens")
        if name in self.names() and not replace:
            raise InputError(f"a table named {name!r} exists, and runs may depend on it; pass --replace to replace it")
        return self.folder / name

    def import_files(
        self,
        files: Files,
        name: str,
        *,
        dtype: Dtype | None = None,
        labels: PathLike | None = None,
        extractor: str | None = None,
        replace: bool = False,
    ) -> dict[str, Any]:
        """Make one table from regions (TSV, HDF5, .npz), or from GloVe, Numberbatch or word2vec text.

        Regions are kept in half precision and vectors in single, unless `dtype` says otherwise. `labels` names the
        regions' classes. Tables that are given one `extractor` can stand in for each other.
        """
        paths, place = listed(files), self._place(name, replace)
        source, found = ", ".join(map(own_name, paths)), [(path, _records(path)) for path in paths]
        if all(records is None for _, records in found):
            if labels or extractor:
                raise InputError(f"--labels and --extractor are for regions, and {paths[0]} holds none")
            with write_table(place, "vectors", source) as writer:
                skipped = import_vectors(paths, writer, dtype or "float32")
        else:
            if other := next((path for path, records in found if records is None), None):
                raise InputError(f"{other} holds no regions in its first lines, as the other files do")
            names = read_labels(labels) if labels else []
            with write_table(place, "regions", source) as writer:
                writer.details = {"extractor": extractor, "labels": names}
                regions = ((path, records or ()) for path, records in found)
                skipped = import_regions(regions, writer, dtype or "float16", names, bool(extractor))
        return self.describe(name) | {"skipped": dict(skipped)}

    def extract(
        self,
        images: PathLike,
        name: str,
        *,
        encoder: PathLike | None = None,
        size: int | None = None,
        device: str | None = None,
        dtype: Dtype | None = None,
        replace: bool = False,
    ) -> dict[str, Any]:
        """Make a table of regions from a folder or zip of photographs. Repeat the call to resume it.

        `encoder` is a detector (by default DETR) or a backbone, on the hub or in a folder, or a trained GAN's run.
        """
        from loaders.features.photographs import Photographs

        place, photographs = self._place(name, replace), Photographs(images)
        from loaders.features.extract import extract_regions
        from loaders.features.extractors import DEFAULT_ENCODER, open_extractor

        extractor = open_extractor(str(encoder or DEFAULT_ENCODER), size, device)
        unread = extract_regions(photographs, extractor, place, dtype or "float16")
        return self.describe(name) | {"unreadable": unread}

    def extract_words(
        self,
        files: Files,
        name: str,
        *,
        encoder: PathLike | None = None,
        device: str | None = None,
        replace: bool = False,
    ) -> dict[str, Any]:
        """Make a table of one vector a word by a text encoder, for the words of VisDial, VQA or text files."""
        from loaders.features.words import words_of
        from loaders.hub import word_vectors

        place, words, encoder = self._place(name, replace), words_of(files), str(encoder or WORD_ENCODER)
        with write_table(place, "vectors", encoder) as writer:
            writer.append(words, values=word_vectors(encoder, words, device))
        return self.describe(name)

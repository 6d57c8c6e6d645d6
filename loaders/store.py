"""The feature store: named tables of image regions, word vectors and concept vectors."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from kg.common.catalog import Catalog
from kg.common.files import PathLike, read_lines
from kg.common.tables import write_table
from kg.errors import InputError
from loaders.regions import import_regions, looks_like_regions
from loaders.vectors import import_vectors


class FeatureStore(Catalog):
    """The tables under `KG_HOME`, or under the given folder."""

    def import_files(
        self,
        files: PathLike | Sequence[PathLike],
        name: str,
        *,
        dtype: Literal["float16", "float32"] | None = None,
        replace: bool = False,
    ) -> dict[str, Any]:
        """Make one table from bottom-up TSV files, or from GloVe, Numberbatch or word2vec text.

        Regions are kept in half precision and vectors in single, unless `dtype` says otherwise.
        """
        paths = [Path(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]
        if not re.fullmatch(r"\w[\w.-]{0,99}", name):
            raise InputError(f"{name!r} cannot name a table: use letters, digits, dots and hyphens")
        if name in self.names() and not replace:
            raise InputError(f"a table named {name!r} exists, and runs may depend on it; pass --replace to replace it")
        regions = any(looks_like_regions(line) for _, (_, line) in zip(range(5), read_lines(paths[0]), strict=False))
        kind, source = "regions" if regions else "vectors", ", ".join(path.name for path in paths)
        with write_table(self.folder / name, kind, source) as writer:
            if regions:
                skipped = import_regions(paths, writer, dtype or "float16")
            else:
                skipped = import_vectors(paths, writer, dtype or "float32")
        return self.describe(name) | {"skipped": dict(skipped)}

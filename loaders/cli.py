"""`kg features`."""

from pathlib import Path
from typing import Annotated, Literal

from kg.cli.shared import Json, group, option, show

features = group("Import and list image regions, word vectors and concept vectors.")


@features.command("import")
def import_(
    files: list[Path],
    name: Annotated[str, option("What to call the table.")],
    dtype: Annotated[
        Literal["float16", "float32"] | None, option("Default: float16 for regions, float32 for vectors.")
    ] = None,
    replace: Annotated[bool, option("Replace a table of that name.", "--replace")] = False,
    json: Json = False,
) -> None:
    """Make a table from bottom-up TSV, GloVe or Numberbatch files."""
    from loaders.store import FeatureStore

    show(FeatureStore().import_files(files, name, dtype=dtype, replace=replace), json)


@features.command("list")
def list_(json: Json = False) -> None:
    """List the tables."""
    from loaders.store import FeatureStore

    store = FeatureStore()
    show([store.describe(name) for name in store.names()], json)

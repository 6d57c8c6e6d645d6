"""`kg features`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from kg.cli.shared import Json, given, group, option, show
from kg.errors import InputError

Name = Annotated[str, option("What to call the table.")]
Dtype = Annotated[Literal["float16", "float32"] | None, option("Default: float16 for regions, float32 for vectors.")]
Replace = Annotated[bool, option("Replace a table of that name.", "--replace")]

features = group("Import, extract and list image regions, word vectors and concept vectors.")


@features.command("import")
def import_(
    files: list[Path],
    name: Name,
    labels: Annotated[Path | None, option("The names of the regions' classes, a line each.")] = None,
    extractor: Annotated[str | None, option("What made the regions. A run accepts any table of its extractor.")] = None,
    dtype: Dtype = None,
    replace: Replace = False,
    json: Json = False,
) -> None:
    """Make a table from regions (TSV, HDF5, a folder of .npz), or from GloVe, Numberbatch or word2vec text."""
    from loaders.features.store import FeatureStore

    show(
        FeatureStore().import_files(files, name, dtype=dtype, labels=labels, extractor=extractor, replace=replace), json
    )


@features.command()
def extract(
    sources: Annotated[list[Path], typer.Argument(help="A folder or zip of photographs; with --words, data files.")],
    name: Name,
    encoder: Annotated[
        str | None, option("A detector, backbone or text encoder, on the hub or in a folder; or a GAN's run.")
    ] = None,
    words: Annotated[bool, option("Make a table of words by a text encoder.", "--words")] = False,
    size: Annotated[int | None, option("Pixels. Default: 480 on the shorter side, or 224 for a backbone.")] = None,
    device: Annotated[str | None, option("cpu or cuda. Default: a GPU if there is one.")] = None,
    dtype: Dtype = None,
    replace: Replace = False,
    json: Json = False,
) -> None:
    """Make a table of regions from photographs. Repeat the command to resume it."""
    from loaders.features.store import FeatureStore

    store, options = FeatureStore(), given(encoder=encoder, device=device, replace=replace)
    if words and (size or dtype):
        raise InputError("--size and --dtype are for photographs, not --words")
    if not words and len(sources) > 1:
        raise InputError("give one folder or zip; photographs in folders within it are found too")
    if words:
        show(store.extract_words(sources, name, **options), json)
    else:
        show(store.extract(sources[0], name, size=size, dtype=dtype, **options), json)


@features.command("list")
def list_(json: Json = False) -> None:
    """List the tables."""
    from loaders.features.store import FeatureStore

    store = FeatureStore()
    show([store.describe(name) for name in store.names()], json)

"""Embeddings to and from other tools: word2vec text and safetensors."""

import tempfile
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl
import safetensors.numpy
from xopen import xopen

from kg.common.files import PathLike, new_file
from kg.common.tables import Table, write_table, write_vectors
from kg.embeddings.files import Embedding, EmbeddingInfo
from kg.errors import InputError
from kg.graph import Graph, connect
from kg.view import snapshot
from loaders.features.vectors import import_vectors

Named = tuple[list[str], np.ndarray]


def export_embedding(embedding: Embedding, file: PathLike) -> dict[str, Any]:
    """A `.safetensors` name gets `entities` and `relations`, with their names as JSON in the metadata.

    Any other gets the entities as word2vec text, gzipped for `.gz`. White space in a name becomes `_` there.
    """
    path, entities, info = Path(file), embedding.entities, embedding.info
    with new_file(path) as draft:
        if path.suffix == ".safetensors":
            tables = {"entities": entities, "relations": embedding.relations}
            metadata = {name: msgspec.json.encode(table.keys).decode() for name, table in tables.items()}
            metadata |= {"model": info.model, "view": info.data["view"]}
            safetensors.numpy.save_file({name: table.values for name, table in tables.items()}, draft, metadata)
        else:
            keys = pl.Series("key", entities.keys).str.replace_all(r"\s", "_")
            with xopen(draft, "wb", format="gz" if path.suffix == ".gz" else None) as out:
                out.write(f"{entities.info.count} {entities.info.dim}\n".encode())
                for start in range(0, len(keys), 20_000):
                    part = slice(start, start + 20_000)
                    rows = pl.from_numpy(entities.values[part], orient="row").insert_column(0, keys[part])
                    out.write(rows.write_csv(separator=" ", include_header=False, quote_style="never").encode())
    return {"id": info.id, "file": str(path), "count": entities.info.count, "dim": entities.info.dim}


def _read_safetensors(path: Path, scratch: Path) -> tuple[Table, Named, dict[str, str]]:
    try:
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            entities, relations = (
                (msgspec.json.decode(metadata[name], type=list[str]), file.get_tensor(name).astype(np.float32))
                for name in ("entities", "relations")
            )
        for keys, values in (entities, relations):
            if (
                values.ndim != 2
                or len(set(keys)) != len(values)
                or len(keys) != len(values)
                or not np.isfinite(values).all()
            ):
                raise ValueError("a tensor is not a row of finite numbers for each of its distinct names")
    except (safetensors.SafetensorError, KeyError, ValueError, TypeError, msgspec.DecodeError) as error:
        raise InputError(
            f"{path} needs the tensors `entities` and `relations`, and metadata of the same names listing their rows "
            f"as JSON ({error!r})"
        ) from error
    return write_vectors(scratch, *entities, source=path.name), relations, metadata


def import_embedding(file: PathLike, *, name: str | None = None, graph: Graph | None = None) -> Embedding:
    """Vectors trained elsewhere, as an embedding of the loaded graph. Keys are URIs, or bare English terms."""
    graph, path = graph or connect(), Path(file)
    graph.embeddings.check_free(name)
    state = graph.state()
    with tempfile.TemporaryDirectory(dir=graph.home) as folder:
        scratch = Path(folder, "vectors")
        if path.suffix == ".safetensors":
            table, relations, metadata = _read_safetensors(path, scratch)
        else:
            with write_table(scratch, "vectors", path.name) as writer:
                import_vectors([path], writer, "float32")
            table, metadata = Table(scratch), {}
            relations = state.facts.relations, np.zeros((len(state.facts.relations), table.info.dim), np.float32)
        uris = snapshot.read_concepts(graph.db)["uri"]
        rows = table.concept_rows(uris)
        if not (found := rows >= 0).any():
            raise InputError(
                f"{path} holds no concept of the graph: its keys, such as {table.keys[0]!r}, should be URIs or terms"
            )
        data = {
            "view": metadata.get("view", "imported"),
            "file": path.name,
            "entities": int(found.sum()),
            "coverage": float(found.mean()),
        }
        info = EmbeddingInfo(
            name=name, model=metadata.get("model", "imported"), fingerprint=state.fingerprint, data=data, settings={}
        )
        return graph.embeddings.save(info, (uris.filter(found).to_list(), table.values[rows[found]]), relations)

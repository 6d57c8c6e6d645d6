"""Saved runs side by side."""

from typing import Any

from kg.embeddings.files import Embedding


def summary(embedding: Embedding) -> dict[str, Any]:
    info = embedding.info
    return {
        "id": info.id,
        "name": info.name,
        "model": info.model,
        "dim": embedding.entities.info.dim,
        "data": info.data.get("files", {}).get("train") or info.data["view"],
        "graph": info.fingerprint,
        "entities": embedding.entities.info.count,
        "epochs": len(info.history),
        "seconds": sum(record["seconds"] for record in info.history),
        "valid_mrr": max((record["valid_mrr"] for record in info.history if "valid_mrr" in record), default=None),
        **{name: info.metrics.get(name) for name in ("mrr", "hits@1", "hits@10")},
    }

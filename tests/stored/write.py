"""Writes a sample of every stored format, for `test_stored.py`. When a format changes, add one and keep the others:

./run python -m tests.stored.write tests/stored/NAME.zip
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import kg
import training
from loaders import FeatureStore
from tests import support

SMALL = {"preset": "small", "width": 4, "word_width": 2, "epochs": 1}


def write(folder):
    graph = kg.connect()
    graph.load(support.write_dump(folder / "dump.csv"))
    training.train_embedding(training.triples_from_graph(graph), dim=4, epochs=2, name="sample")
    dialogs, regions = support.write_visdial(folder, 4)
    FeatureStore().import_files(regions, "regions")
    metrics = {"dialog": training.train_dialog(dialogs, dialogs, "regions", "dialog", **SMALL)}
    support.kg_command("cache", "export", "bundle", dialogs)
    if hasattr(training, "train_vqa"):
        files = support.write_questions(folder, 4)
        metrics["vqa"] = training.train_vqa(
            files, files, "regions", "vqa", sketch=8, knowledge=True, word_encoder=None, **SMALL
        )
        photos = support.write_photographs(folder / "photos", 4)
        training.train_gan(files, photos, "gan", size=32, channels=1, batch_size=2, epochs=1, backbone=None)
        FeatureStore().extract(photos, "drawn", encoder="gan")
    recorded = {
        "metrics": metrics,
        "info": graph.info(),
        "subgraphs": support.kg_command("subgraph", dialogs, "--json"),
        "predicted": support.kg_json("embed", "predict", "dog", "IsA", "?"),
        "nodes": [list(row) for row in graph.db.read("MATCH (n) RETURN id(n), labels(n), properties(n)")],
        "edges": [list(row) for row in graph.db.read("MATCH (a)-[r]->(b) RETURN id(a), type(r), id(b), properties(r)")],
    }
    graph.server.stop()
    (folder / "recorded.json").write_text(json.dumps(recorded))
    for each in (folder / "home" / "neo4j", *folder.glob("*/tensorboard")):
        shutil.rmtree(each)
    for each in folder.rglob("*.json"):
        each.write_text(each.read_text().replace(f"{folder}/", ""))


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.pop("NEO4J_URI", None)
        os.environ["KG_HOME"] = f"{scratch}/home"
        write(Path(scratch))
        shutil.make_archive(target.with_suffix(""), "zip", scratch)

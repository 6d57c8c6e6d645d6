"""What each release stored must open, whole. The graph is kept as its nodes and relationships, not Neo4j's files."""

import json
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from kg.errors import InputError
from kg.server.database import quoted
from loaders import FeatureStore
from tests.stored import unfinished
from tests.support import kg_command, kg_json


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.zip")), ids=lambda path: path.stem)
def recorded(request, graph, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    found, ids = json.loads((tmp_path / "recorded.json").read_text()), {}
    for old, labels, values in found["nodes"]:
        ids[old] = graph.db.write(f"CREATE (n:{':'.join(labels)} $values) RETURN id(n)", values=values)[0][0]
    for a, kind, b, values in found["edges"]:
        query = f"MATCH (a), (b) WHERE id(a) = $a AND id(b) = $b CREATE (a)-[:{quoted(kind)} $values]->(b)"
        graph.db.write(query, a=ids[a], b=ids[b], values=values)
    graph.db.write("CREATE INDEX kg_concept_uri IF NOT EXISTS FOR (c:Concept) ON c.uri")
    return found


def test_everything_opens_and_gives_what_it_gave(graph, recorded):
    assert graph.info() == recorded["info"]
    assert kg_json("cache", "warm", "dialogs.json")["built"] == 0
    for task, metrics in recorded["metrics"].items():
        assert kg_json("evaluate", task) == pytest.approx(metrics)
    for _ in ("cached", "built again from the graph"):
        assert kg_command("subgraph", "dialogs.json", "--json") == recorded["subgraphs"]
        kg_command("cache", "clear")
    assert kg_json("evaluate", "dialog", "--bundle", "bundle") == pytest.approx(recorded["metrics"]["dialog"])
    predicted = kg_json("embed", "predict", "dog", "IsA", "?")
    assert predicted["predictions"] == [pytest.approx(each, abs=1e-5) for each in recorded["predicted"]["predictions"]]
    kg_command("report", *recorded["metrics"], "sample")
    if Path("gan").exists():
        store = FeatureStore()
        store.extract("photos", "again", encoder="gan")
        np.testing.assert_allclose(store.open("again").values, store.open("drawn").values, atol=0.01)


@pytest.mark.parametrize("recorded", [Path(__file__).with_name("runs-format-2.zip")], indirect=True)
def test_using_a_run_imports_no_more_than_it_needs(recorded):
    script = "import sys, kg.__main__ as m\ntry: m.run()\nfinally: print(*sys.modules)"
    for words, unwanted in (
        ("report dialog vqa gan sample", {"torch"}),
        ("embed predict dog IsA ?", {"pykeen", "torch_geometric"}),
        ("features extract photos --encoder gan --name again", {"lightning", "torch_geometric"}),
        ("evaluate dialog", {"lightning", "pykeen"}),
    ):
        done = subprocess.run([sys.executable, "-c", script, *words.split()], capture_output=True, check=True)
        assert not unwanted & set(done.stdout.decode().split()), words


def test_a_newer_format_is_refused(graph, recorded):
    embedding = next(Path("home/embeddings").glob("*/embedding.json"))
    commands = {
        Path("dialog/run.json"): ("evaluate", "dialog"),
        Path("bundle/bundle.json"): ("cache", "import", "bundle"),
        Path("home/features/regions/table.json"): ("features", "list"),
        embedding: ("embed", "list"),
    }
    for file, command in commands.items():
        file.write_text(json.dumps({"format": 99}))
        assert "has format 99" in kg_command(*command, fails=True)
    sqlite3.connect("home/cache/subgraphs.sqlite").execute("PRAGMA user_version = 99").connection.close()
    assert "has format 99" in kg_command("cache", "stats", fails=True)
    graph.db.write("MATCH (s:KgState) SET s.format = 99")
    with pytest.raises(InputError, match="upgrade conceptdialog"):
        graph.info()


@pytest.mark.parametrize("sample", sorted(Path(__file__).parent.glob("unfinished_runs/*")), ids=lambda path: path.stem)
def test_an_unfinished_training_ends_as_it_would_have(sample, store, tmp_path, monkeypatch, capsys):
    shutil.unpack_archive(sample, tmp_path)
    monkeypatch.chdir(tmp_path)
    Path("run/run.json").write_text(Path("run/run.json").read_text().replace("FOLDER", str(tmp_path)))
    assert unfinished.train("run") == pytest.approx(json.loads(Path("unbroken.json").read_text()))
    assert "epoch 1," not in capsys.readouterr().err
    torch.testing.assert_close(load_file("run/model.safetensors"), load_file("unbroken.safetensors"), atol=1e-3, rtol=0)

import json
import shutil

import pytest

import training
from kg.errors import InputError
from loaders import FeatureStore
from tests.support import (
    give_embedding,
    kg_command,
    kg_json,
    write_dump,
    write_photographs,
    write_questions,
    write_visdial,
)

TINY = {"preset": "small", "width": 16, "sketch": 64, "batch_size": 4, "epochs": 4, "learning_rate": 0.01}
TINY["word_encoder"] = None


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "butd"},
        {"model": "butd-concat", "precision": "bf16"},
        {"fusion": "mcb"},
        {"preset": "thesis", "dropout": 0},
    ],
    ids=str,
)
def test_each_model_learns_and_opens_again(store, tmp_path, settings):
    store.import_files(write_visdial(tmp_path)[1], "regions")
    files = write_questions(tmp_path)
    trained = training.train_vqa(files, files, "regions", tmp_path / "run", **TINY | settings)
    assert trained == {"accuracy": 100, "simple accuracy": 100, "accuracy other": 100, "accuracy yes/no": 100}
    assert training.open_run(tmp_path / "run").evaluate() == trained


def test_photographs_to_answers_with_knowledge(graph, models, tmp_path):
    graph.load(write_dump(tmp_path / "dump.csv"))
    give_embedding(graph)
    photos, files, run = write_photographs(tmp_path / "photos"), write_questions(tmp_path), tmp_path / "run"
    kg_command("features", "extract", photos, "--name", "mine", "--encoder", models["detector"], "--size", 48)
    (tmp_path / "tiny.yaml").write_text("".join(f"{name}: {json.dumps(value)}\n" for name, value in TINY.items()))
    data = "--train", *files, "--val", *files, "--features", "mine", "--config", tmp_path / "tiny.yaml"
    assert kg_json("train", "vqa", *data, "--knowledge", "--threshold", 0, "--out", run)["accuracy"] == 100

    (tmp_path / "own.csv").write_text("image,question,answer\n1.png,Is there a dog?,Yes\n2.png,Is there a dog?,no\n")
    assert kg_json("evaluate", "--data", tmp_path / "own.csv", run)["accuracy"] == 50
    kg_command("predict", run, "--data", files[0], "--out", tmp_path / "said.json")
    assert json.loads((tmp_path / "said.json").read_text())[:2] == [
        {"question_id": 10, "answer": "yes"},
        {"question_id": 11, "answer": "bone"},
    ]
    assert "has no answer" in kg_command("evaluate", run, "--data", files[0], fails=True)
    assert "the data itself" in kg_command("predict", run, "--data", files[0], "--out", files[0], fails=True)

    new = shutil.copy(photos / "COCO_val2014_000000000002.png", tmp_path / "new.png")
    answer, known = (kg_json("chat", run, each, "--question", "What does the poodle have?") for each in (new, 2))
    assert (answer["answer"], answer["regions"][0]["label"]) == ("bone", "dog")
    assert answer["regions"][0]["weight"] == pytest.approx(known["regions"][0]["weight"], abs=1e-3)
    assert ("/c/en/poodle", "isa", "/c/en/dog") in [
        tuple(each.values())[:3] for each in answer["facts"]
    ]  # by its label
    assert "poodle isa dog" in kg_command("chat", run, new, "--question", "What does the poodle have?")

    kg_command("report", run, "--images", photos, "--out", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert all(each in page for each in ("data:image/jpeg", "<rect x=", "By answer type", "poodle isa dog"))

    store = FeatureStore()
    store.extract(write_photographs(tmp_path / "more", 13), "more", encoder=models["detector"], size=48)
    store.extract(photos, "other", encoder=models["detector"], size=32)
    assert kg_json("evaluate", run, "--features", "more")["accuracy"] == 100
    with pytest.raises(InputError, match=r"question 10 .*nor of the same extractor"):
        training.open_run(run, features="other").evaluate()

    kg_command("cache", "export", tmp_path / "bundle", files[0], "--labels", "mine")
    assert kg_json("train", "vqa", *data, "--gnn", "transe", "--bundle", tmp_path / "bundle", "--out", tmp_path / "b")

import json
import math
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

import training
from kg.dialogs import read_visdial
from kg.errors import InputError, KgError
from loaders import FeatureStore
from tests.support import give_embedding, kg_command, kg_json, write_dump, write_visdial
from training.dialog.metrics import ndcg, ranks_of, retrieval_metrics
from training.dialog.task import DialogTask, sample_options
from training.runs import Run

TINY = {"preset": "small", "width": 8, "word_width": 4, "batch_size": 4, "epochs": 2}


def test_metrics_worked_by_hand():
    assert retrieval_metrics(np.array([1, 2, 10, 20])) == pytest.approx(
        {"mrr": 0.4125, "r@1": 0.25, "r@5": 0.5, "r@10": 0.75, "mean_rank": 8.25}
    )
    ranks = ranks_of(np.array([0.9, 0.1, 0.5, 0.3]))
    assert ndcg(ranks, np.array([0.0, 1.0, 0.5, 0.0])) == pytest.approx((0.5 / math.log2(3)) / (1 + 0.5 / math.log2(3)))


def test_a_constant_scorer_is_near_chance_on_the_official_options(public_data):
    file = read_visdial(public_data / "visdial" / "visdial_1.0_val_subset.json.gz")[0]
    truth = [turn.gt_index for dialog in file.dialogs for turn in dialog.dialog]
    assert 45 < retrieval_metrics(ranks_of(np.zeros(100))[truth])["mean_rank"] < 56


def test_sampled_options_estimate_the_full_softmax():
    torch.manual_seed(0)
    options, target = torch.tensor([[[5, 6, 7, -1], [5, 8, 9, 6]]]), torch.tensor([[2, 0]])
    answers, rows, shift = sample_options(options, target, 1.0)
    assert torch.equal(answers[rows][options >= 0], options[options >= 0])
    assert shift.exp().tolist() == [[[1, 1, 1, 0], [1, 1, 1, 1]]]
    draws = [sample_options(options, target, 0.3) for _ in range(3000)]
    assert all(torch.equal(rows >= 0, shift.isfinite()) for _, rows, shift in draws)
    assert all(
        torch.equal(answers[rows][shift.isfinite()], options[shift.isfinite()]) for answers, rows, shift in draws
    )
    weights = torch.stack([shift.exp() for _, _, shift in draws]).mean(0)  # A wrong option counts once on average.
    torch.testing.assert_close(weights, torch.tensor([[[1, 1, 1 / 0.3, 0], [1 / 0.6, 1, 1, 1]]]), atol=0.1, rtol=0)


@pytest.fixture
def files(graph, tmp_path):
    graph.load(write_dump(tmp_path / "dump.csv"))
    give_embedding(graph)
    dialogs, regions = write_visdial(tmp_path)
    FeatureStore().import_files(regions, "regions")
    return dialogs, dialogs, "regions"


def test_train_and_evaluate_from_the_command_line(graph, files, tmp_path):
    run = tmp_path / "run"
    (tmp_path / "words.txt").write_text("dog 1 2 3\nis 3 2 1\n")
    kg_command("features", "import", tmp_path / "words.txt", "--name", "words")
    data = "--train", files[0], "--val", files[1], "--features", "regions", "--out", run
    trained = kg_json(
        "train",
        "dialog",
        *data,
        "--epochs",
        1,
        "--set",
        "width=8",
        "--words",
        "words",
        "--concepts",
        "words",
        "--max-edges",
        3,
    )
    assert kg_json("evaluate", run) == trained
    assert set(trained) == {"mrr", "r@1", "r@5", "r@10", "mean_rank"}
    assert json.loads((run / "run.json").read_text())["pin"]["options"]["max_edges"] == 3
    assert "already exists" in kg_command("train", "dialog", *data, fails=True)

    (tmp_path / "dense.json").write_text(json.dumps([{"image_id": 2, "round_id": 1, "gt_relevance": [1] * 6}]))
    assert kg_json("evaluate", run, "--dense", tmp_path / "dense.json")["ndcg"] == pytest.approx(1)

    give_embedding(graph, 5)  # A later experiment alters nothing, even when subgraphs must be built again.
    kg_command("cache", "clear")
    assert kg_json("evaluate", shutil.move(run, tmp_path / "moved")) == trained

    FeatureStore().import_files(write_visdial(tmp_path, seed=1, name="other")[1], "regions", replace=True)
    assert "not the one" in kg_command("evaluate", tmp_path / "moved", fails=True)


def test_a_run_answers_new_text_from_the_present_graph_and_says_so(graph, files, tmp_path, capsys):
    trained = training.train_dialog(*files, tmp_path / "run", **TINY)
    graph.cypher("MATCH ()-[r:HasA]->() DELETE r", write=True)
    assert training.evaluate_dialog(tmp_path / "run") == trained
    assert "differ" not in capsys.readouterr().err
    assert training.evaluate_dialog(tmp_path / "run", write_visdial(tmp_path, seed=2, name="new")[0])["mrr"] > 0
    assert "differ from those that the run was trained on, in: revision" in capsys.readouterr().err


def test_no_file_and_no_message_of_a_training_holds_the_password(graph, files, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Run, "finish", lambda *_: None)  # The checkpoint then stays.
    training.train_dialog(*files, tmp_path / "run", graph=graph, **TINY)
    kg_command("cache", "export", tmp_path / "bundle")
    written = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert (tmp_path / "run" / "unfinished.ckpt").exists()
    said = "".join(capsys.readouterr()) + kg_command("server", "status")
    assert not any(graph.db.endpoint.password.encode() in each for each in (*written, said.encode()))


def test_a_checkpoint_cannot_run_code(files, tmp_path, monkeypatch):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    monkeypatch.setattr(Run, "finish", lambda *_: None)
    training.train_dialog(*files, tmp_path / "run", **TINY)
    torch.save({"epoch": 0, "state_dict": Trap()}, tmp_path / "run" / "unfinished.ckpt")
    with pytest.raises(InputError, match="not ours"):
        training.train_dialog(*files, tmp_path / "run", **TINY)
    assert not (tmp_path / "sprung").exists()


def test_an_interrupted_training_resumes_to_the_same_weights(files, tmp_path, monkeypatch):
    settings = TINY | {"epochs": 3, "workers": 1}
    training.train_dialog(*files, tmp_path / "whole", **settings)
    step = DialogTask.training_step
    with monkeypatch.context() as patch:
        patch.setattr(
            DialogTask, "training_step", lambda task, batch, n: 1 / 0 if task.global_step == 4 else step(task, batch, n)
        )
        with pytest.raises(ZeroDivisionError):
            training.train_dialog(*files, tmp_path / "broken", **settings)
    with pytest.raises(InputError, match="did not finish"):
        training.evaluate_dialog(tmp_path / "broken")
    with pytest.raises(InputError, match="other settings"):
        training.train_dialog(*files, tmp_path / "broken", **TINY)
    files[0].write_text((text := files[0].read_text()) + " ")
    with pytest.raises(InputError, match="checksum"):
        training.train_dialog(*files, tmp_path / "broken", **settings)
    files[0].write_text(text)
    training.train_dialog(*files, tmp_path / "broken", **settings)
    whole, resumed = (
        safetensors.torch.load_file(tmp_path / name / "model.safetensors") for name in ("whole", "broken")
    )
    torch.testing.assert_close(resumed, whole)


def test_a_bundle_trains_with_neither_neo4j_nor_pykeen(files, tmp_path):
    expected = training.train_dialog(*files, tmp_path / "live", **TINY)
    kg_command("cache", "export", tmp_path / "bundle", files[0])
    kg_command("cache", "clear")
    script = f"""
import json, sys
sys.modules.update(neo4j=None, pykeen=None)
import training
training.train_dialog(*{tuple(map(str, files))}, "run", bundle="bundle", **{TINY})
print(json.dumps(training.evaluate_dialog("run")))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == expected
    with pytest.raises(InputError, match="has no subgraphs for the dialog"):
        training.train_dialog(
            files[0],
            write_visdial(tmp_path, seed=2, name="new")[0],
            "regions",
            tmp_path / "miss",
            bundle=tmp_path / "bundle",
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "kbgn-gnc"}, "kbgn-gcn"),
        ({"model": "kbgn", "subgraphs": "shuffled"}, "no graph to shuffle"),
        ({"epoch": 1}, "epochs"),
        ({"epochs": 0}, "epochs"),
        ({"preset": "smal"}, "small"),
    ],
)
def test_bad_settings_are_named(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        training.train_dialog("train.json", "val.json", "regions", tmp_path / "run", **change)


def test_a_folder_takes_one_training_and_sigterm_is_no_success(files, tmp_path, monkeypatch):
    step = DialogTask.training_step

    def stopped(task, batch, n):
        with pytest.raises(InputError, match="another training is running"):
            training.train_dialog(*files, tmp_path / "run", **TINY)
        signal.raise_signal(signal.SIGTERM)
        return step(task, batch, n)

    monkeypatch.setattr(DialogTask, "training_step", stopped)
    with pytest.raises(KgError, match="was stopped"):
        training.train_dialog(*files, tmp_path / "run", **TINY)

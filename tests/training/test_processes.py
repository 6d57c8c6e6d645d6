"""Several CPU ranks against one process."""

import json
import subprocess
import sys

import pytest
import safetensors.torch
import torch

import training
from kg.errors import InputError
from loaders import FeatureStore
from tests.support import give_embedding, write_dump, write_photographs, write_questions, write_visdial
from training.processes import SharedBatches
from training.settings import TrainSettings

STEADY = {"width": 8, "batch_size": 4, "epochs": 2, "dropout": 0, "knowledge_dropout": 0, "learning_rate": 1e-3}


def assert_same_weights(a, b):
    """Adam turns rounding errors in gradients near zero into whole steps, so a few numbers may differ."""
    first, second = (safetensors.torch.load_file(each / "model.safetensors") for each in (a, b))
    assert torch.cat([(first[name] - second[name]).abs().flatten() for name in first]).quantile(0.99) < 1e-5


def test_three_spawned_ranks_on_one_server_learn_what_one_process_does(graph, tmp_path):
    graph.load(write_dump(tmp_path / "dump.csv"))
    give_embedding(graph)
    dialogs, regions = write_visdial(tmp_path, 14)  # The last batch has no item for the third.
    FeatureStore().import_files(regions, "regions")
    options = STEADY | {"preset": "small", "option_share": 1}
    three, one = (
        training.train_dialog(dialogs, dialogs, "regions", tmp_path / str(n), devices=n, **options) for n in (3, 1)
    )
    assert three == pytest.approx(one)
    assert_same_weights(tmp_path / "1", tmp_path / "3")


def test_two_ranks_under_torchrun(store, tmp_path):
    store.import_files(write_visdial(tmp_path)[1], "regions")
    files, options = write_questions(tmp_path), STEADY | {"model": "butd", "word_encoder": None}
    training.train_vqa(files, files, "regions", tmp_path / "1", preset="small", **options)
    launch = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"
    data = "--train", *files, "--val", *files, "--features", "regions", "--preset", "small", "--out", tmp_path / "2"
    settings = [f"--set={name}={json.dumps(value)}" for name, value in options.items()]
    command = *launch, "--rdzv-endpoint=127.0.0.1:0", "-m", "kg", "train", "vqa", *data, *settings, "--devices", "2"
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert_same_weights(tmp_path / "1", tmp_path / "2")
    with pytest.raises(InputError, match="torchrun or srun has started 1"):
        training.train_vqa(files, files, "regions", tmp_path / "3", nodes=2, width=8, model="butd")


def test_a_gan_trains_on_two_ranks(tmp_path):
    data = write_questions(tmp_path), write_photographs(tmp_path / "photos")
    sizes = {"size": 32, "channels": 2, "batch_size": 4, "epochs": 2, "backbone": None, "devices": 2}
    assert training.train_gan(*data, tmp_path / "run", model="attngan", **sizes)["variety"] > 0


def test_an_epoch_holds_each_position_once_in_an_order_of_its_own():
    batches = SharedBatches(range(10, 21), TrainSettings(model="", batch_size=4))
    first = list(batches)
    batches.set_epoch(1)
    assert sorted(n for batch in first for n in batch) == list(range(10, 21))
    assert list(batches) != first

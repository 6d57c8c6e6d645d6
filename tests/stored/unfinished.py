"""Writes a training that stopped in its second epoch, for `test_stored.py`. When a run's format changes, add one:

./run python -m tests.stored.unfinished tests/stored/unfinished_runs/NAME.zip
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import torch

import training
from loaders import FeatureStore
from tests import support
from training.dialog.task import DialogTask


def train(out):
    sizes = {"width": 2, "word_width": 2, "layers": 1, "epochs": 3}
    return training.train_dialog("dialogs.json", "dialogs.json", "regions", out, model="kbgn", **sizes)


def write(folder):
    FeatureStore().import_files(support.write_visdial(folder)[1], "regions")
    (folder / "unbroken.json").write_text(json.dumps(train("unbroken")))
    (folder / "unbroken" / "model.safetensors").rename(folder / "unbroken.safetensors")
    step = DialogTask.training_step
    failing = mock.patch.object(DialogTask, "training_step", lambda t, *a: 1 / 0 if t.global_step == 4 else step(t, *a))
    with failing, suppress(ZeroDivisionError):
        train("run")
    for each in ("unbroken", "run/tensorboard"):
        shutil.rmtree(each, ignore_errors=True)
    Path("run/run.json").write_text(Path("run/run.json").read_text().replace(str(folder), "FOLDER"))
    checkpoint = torch.load("run/unfinished.ckpt", weights_only=True)
    checkpoint["callbacks"] = {name: each for name, each in checkpoint["callbacks"].items() if "dirpath" not in each}
    torch.save(checkpoint, "run/unfinished.ckpt")


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["KG_HOME"] = f"{scratch}/home"
        write(Path(scratch))
        shutil.make_archive(target.with_suffix(""), "zip", scratch)

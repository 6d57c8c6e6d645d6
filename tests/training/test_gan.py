import json
import math

import pytest
import safetensors.torch
import torch

import training
from kg import read_questions
from kg.errors import InputError
from loaders.vqa.pictures import Pictures
from tests.support import kg_command, kg_json, write_photographs, write_questions
from training.gan.task import GanTask, stop_reason
from training.runs import Run

TINY = {"size": 32, "channels": 2, "batch_size": 4, "epochs": 2, "backbone": None}


@pytest.fixture
def data(tmp_path):
    return write_questions(tmp_path), write_photographs(tmp_path / "photos")


def weights(run):
    return safetensors.torch.load_file(run / "model.safetensors")


@pytest.mark.parametrize("model", ["dcgan", "lsgan", "wgan", "attngan"])
def test_each_model_runs_on_real_photographs(public_data, tmp_path, model):
    tiny = public_data / "vqa" / "tiny"
    questions = tiny / "v2_OpenEnded_mscoco_val2014_questions.json.gz"
    found = training.train_gan(
        questions, tiny / "images_320.zip", tmp_path, **TINY | {"model": model, "batch_size": 16}
    )
    assert found["stopped"] is None
    assert math.isfinite(Run(tmp_path).history()[-1]["generator loss"])


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "lsgan", "least_squares": True, "precision": "bf16"},
        {"model": "wgan", "weight_clip": 0.01, "critic_steps": 2},
        {"model": "wgan", "precision": "bf16"},
        {"model": "attngan", "preset": "thesis", "precision": "bf16"},
        {"model": "dcgan", "preset": "thesis"},
    ],
    ids=str,
)
def test_every_option_moves_both_networks(data, tmp_path, settings):
    for epochs in (0, 2):
        training.train_gan(*data, tmp_path / str(epochs), **TINY | settings | {"epochs": epochs})
    before, after = weights(tmp_path / "0"), weights(tmp_path / "2")
    for name in ("averaged.images.0.weight", "critics.0.features.0.bias", "text.words.weight"):
        assert not torch.equal(before[name], after[name])
    assert after["critics.0.embed.bias"].abs().max() <= settings.get("weight_clip", 1)


def test_a_discriminator_encodes_images_for_vqa_and_the_report_shows_samples(store, data, models, tmp_path):
    files, photos = data
    (tmp_path / "pairs.json").write_text(json.dumps([[10, 20], [31, 41]]))
    sizes = "--size", 32, "--epochs", 1, "--set", "batch_size=4", "--set", f"backbone={models['resnet']}"
    options = "--images", photos, "--model", "lsgan", "--pairs", tmp_path / "pairs.json", "--preset", "small"
    found = kg_json("train", "gan", "--train", *files, *options, *sizes, "--out", tmp_path / "gan")
    assert found["kid"] != found["kid at start"]
    assert kg_json("features", "extract", photos, "--encoder", tmp_path / "gan", "--name", "gan")["count"] == 12
    assert store.open("gan").values.shape == (12 * 16, 64)
    training.train_vqa(files, files, "gan", tmp_path / "vqa", preset="small", epochs=1, word_encoder=models["text"])
    assert training.Chat(training.open_run(tmp_path / "vqa")).about(next(photos.iterdir())).ask("A dog?").regions
    kg_command("report", tmp_path / "gan", tmp_path / "vqa", "--out", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert all(each in page for each in ("data:image/png", "Is there a dog?", models["resnet"], "<h1>VQA"))
    assert "answers no questions" in kg_command("evaluate", tmp_path / "gan", fails=True)


def test_complementary_pairs_go_both_ways_and_a_missing_image_is_named(data, tmp_path):
    (tmp_path / "pairs.json").write_text(json.dumps([[10, 30], [99999, 11]]))
    pictures = Pictures(read_questions(data[0]), data[1], 32, tmp_path, tmp_path / "pairs.json")
    batch = pictures.__getitems__([0, 1, 4])
    assert batch.has_complement.tolist() == [True, False, True]
    assert torch.equal(batch.complement, batch.image[[2, 0]])
    with pytest.raises(InputError, match=r"question 130.*no image 13"):
        training.train_gan(write_questions(tmp_path, 13), data[1], tmp_path / "run", **TINY)


def test_the_stopping_rules():
    def rows(discriminator, generator=(1, 2, 1, 2), variety=1):
        pairs = zip(discriminator, generator, strict=True)
        return [{"discriminator loss": d, "generator loss": g, "variety": variety} for d, g in pairs]

    assert stop_reason(rows([1, 1, 1, 1]), "dcgan") is None
    assert "fell to zero" in stop_reason(rows([1, 1, 1, 1e-4]), "dcgan")
    assert stop_reason(rows([1, 1, 1, 1e-4]), "wgan") is None
    assert "same image" in stop_reason(rows([1, 1, 1, 1], variety=0.01), "wgan")
    assert "no longer a number" in stop_reason(rows([1, 1, 1, math.nan]), "lsgan")
    assert "flat" in stop_reason(rows([1, 1, 1, 1], [2, 2, 2, 2]), "lsgan")
    assert stop_reason(rows([1, 1, 1], [2, 2, 2]), "lsgan") is None


def test_a_collapse_is_reported_and_not_trained_through(data, tmp_path):
    found = training.train_gan(*data, tmp_path / "run", **TINY | {"epochs": 9, "learning_rate": 1e30})
    assert found["stopped"].startswith("collapse")
    assert Run(tmp_path / "run").read().stopped == found["stopped"]
    assert len(Run(tmp_path / "run").history()) == 1


def test_an_interrupted_gan_resumes_to_the_same_weights(data, tmp_path, monkeypatch):
    settings, step = TINY | {"model": "attngan", "epochs": 3, "damsm_epochs": 1}, GanTask.training_step
    training.train_gan(*data, tmp_path / "whole", **settings)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            GanTask, "training_step", lambda t, b, n: 1 / 0 if (t.current_epoch, n) == (2, 1) else step(t, b, n)
        )
        training.train_gan(*data, tmp_path / "broken", **settings)
    training.train_gan(*data, tmp_path / "broken", **settings)
    torch.testing.assert_close(weights(tmp_path / "broken"), weights(tmp_path / "whole"), rtol=0, atol=0)

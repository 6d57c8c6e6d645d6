"""`kg train gan`."""

import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import torch

from encoders.gan.networks import Gan, GanArchitecture
from kg.common.files import Files, PathLike, listed
from kg.errors import InputError
from kg.questions import read_questions
from loaders.vqa.pictures import Pictures
from training.gan.samples import Sampler
from training.gan.settings import PRESETS, presets
from training.gan.task import GanTask
from training.loop import train_into
from training.processes import SharedBatches
from training.runs import Run, RunInfo, recorded
from training.settings import choose_settings


def train_gan(
    train: Files,
    images: PathLike,
    out: PathLike,
    *,
    preset: str | None = None,
    config: PathLike | None = None,
    pairs: PathLike | None = None,
    **overrides: Any,
) -> dict[str, Any]:
    """Train a GAN on questions and their `images`, a folder or zip. Answers are not used.

    Returns the distance of its samples from the real images, and under `stopped` why it ended early, if it did.
    """
    model = choose_settings(PRESETS, "default", preset, config, overrides).model
    settings, run = choose_settings(presets(model), "default", preset, config, overrides), Run(out)
    if model == "attngan" and 0 < settings.epochs <= settings.damsm_epochs:
        settings = msgspec.structs.replace(settings, damsm_epochs=settings.epochs // 2)
    run.check_usable()
    with tempfile.TemporaryDirectory() as scratch:
        data = Pictures(read_questions(train), images, settings.size, Path(scratch), pairs)
        count, processes = data.pixels.info.count, settings.devices * settings.nodes
        if min(count, settings.batch_size) < 2 * processes:
            raise InputError(
                f"each process needs two images a step; there are {count}, in batches of {settings.batch_size}"
            )
        stages, spectral = settings.stages if model == "attngan" else 1, settings.spectral_norm and model != "wgan"
        shape = GanArchitecture(model, len(data.vocabulary), settings.size, settings.channels, stages, spectral)
        torch.manual_seed(settings.seed)
        gan = Gan(shape)
        gan.fit_colours(data.__getitems__(range(0, len(data), len(data) // 256 + 1)).image)
        info = RunInfo(
            task="gan",
            settings=msgspec.to_builtins(settings),
            architecture=asdict(shape),
            files=recorded(train=listed(train), images=listed(images), pairs=listed(pairs) if pairs else []),
            vocabulary=data.vocabulary.words,
        )
        whole = count - count % settings.batch_size or count  # No process may be left with a batch of one.
        task = GanTask(gan, settings, Sampler(data, settings, gan))
        metrics = train_into(run, info, task, data, SharedBatches(range(len(data)), settings, whole))
    return metrics | {"stopped": info.stopped}

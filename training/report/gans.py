"""The report on GANs."""

from collections.abc import Sequence
from html import escape

from kg.common.files import read_json
from kg.common.rendering import html_table
from loaders.features.photographs import read_photograph
from training.report.page import address_of, curves
from training.runs import Run


def _label(run: Run) -> str:
    return f"{run.read().settings['model']} ({run.folder.resolve().name})"


def _samples(run: Run) -> str:
    grid, questions = (run.folder / f"samples.{suffix}" for suffix in ("png", "json"))
    image, rows = read_photograph(grid, str(grid)), ""
    asked = read_json(questions, list[str])
    side = image.height // len(asked)
    for n, question in enumerate(asked):
        strip = address_of(image.crop((0, n * side, image.width, (n + 1) * side)), "png")
        rows += f'<tr><td>{escape(question)}</td><td><img alt="" height="80" src="{strip}"></td></tr>'
    return f"<h2>{escape(_label(run))}</h2><table><caption>The real image, then samples</caption>{rows}</table>"


def gans_section(runs: Sequence[Run]) -> str:
    rows = [
        {"model": _label(run), "epochs": int(run.history()[-1]["epoch"])}
        | {name: f"{info.metrics[name]:.4f}" if name in info.metrics else "" for name in ("kid at start", "kid")}
        | {"backbone": info.settings["backbone"] or "", "stopped early": info.stopped or "no"}
        for run, info in ((run, run.read()) for run in runs)
    ]
    caption = "The kernel distance (KID, by torchmetrics) of up to 500 samples from as many real images"
    titles = {"discriminator loss": "discriminator's loss", "generator loss": "generator's loss", "kid": "KID"}
    drawn = curves({_label(run): run.history() for run in runs}, titles)
    return f"<h1>GANs</h1>{html_table(caption, rows)}{drawn}{''.join(map(_samples, runs))}"

"""Runs grouped by what they share besides their seed, and whether two groups differ."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from scipy.special import stdtrit

from training.dialog.settings import DialogSettings
from training.results import Results
from training.runs import Run, RunInfo
from training.settings import MACHINE_SETTINGS
from training.vqa.settings import VqaSettings

_NO_DIFFERENCE = "seed", "validate_every", *MACHINE_SETTINGS
_USUAL = {"subgraphs": "true", "blind": False, "knowledge": False, "decoder": "disc"}  # A label names any other.


@dataclass
class Group:
    label: str
    runs: list[Run] = field(default_factory=list)
    infos: list[RunInfo] = field(default_factory=list)
    results: list[Results] = field(default_factory=list)  # A run of format 1 has none.

    def scores(self) -> np.ndarray:
        """[seeds, items]"""
        return np.array([each.score for each in self.results])


def _description(info: RunInfo, results: Results | None) -> dict[str, Any]:
    kind = VqaSettings if info.task == "vqa" else DialogSettings
    settings = msgspec.structs.asdict(msgspec.convert(info.settings, kind))  # An earlier release wrote fewer.
    return {name: value for name, value in settings.items() if name not in _NO_DIFFERENCE} | {
        "train": info.files["train"],
        "start": "start" in info.files,
        "val": results.data if results else info.files.get("val"),
        "features": info.regions and f"{info.regions.name} {info.regions.id[:4]}",
        "words": ", ".join(each.name for each in info.words) or None,
        "concepts": info.concepts and info.concepts.id[:6],
        "pin": info.pin and info.pin.digest()[:6],
    }


def grouped(runs: Sequence[Run]) -> list[Group]:
    """A group's label is its model, and whatever sets it apart from the first group of that model."""
    groups: list[tuple[dict[str, Any], Group]] = []
    for run in runs:
        info, results = run.read(), run.read_results()
        description = _description(info, results)
        # Runs with one seed are one experiment repeated, and would make the spread seem smaller than it is.
        alike = (
            g
            for d, g in groups
            if d == description and all(i.settings["seed"] != info.settings["seed"] for i in g.infos)
        )
        if (group := next(alike, None)) is None:
            first = next((d for d, _ in groups if d["model"] == description["model"]), description)
            first = first | {name: usual for name, usual in _USUAL.items() if name in first}
            implied = ("concepts", "pin") if None in (description["pin"], first["pin"]) else ()
            apart = [f"{k}={v}" for k, v in description.items() if v != first.get(k) and k not in implied]
            label = " ".join([description["model"], *apart[:2]])
            if len(apart) > 2 or any(label == each.label for _, each in groups):
                label = f"{description['model']} ({run.folder.resolve().name})"
            groups.append((description, group := Group(label)))
        group.runs.append(run)
        group.infos.append(info)
        group.results += [results] if results else []
    return [group for _, group in groups]


def paired_difference(a: np.ndarray, b: np.ndarray, images: Sequence[str]) -> tuple[float, float]:
    """The mean of a - b, each [seeds, items], and half the width of its 95% interval.

    Items of one image are not independent, so their differences are summed by image first. The variance between
    seeds is added for each side that has several, with Welch's degrees of freedom.

    >>> [round(x, 3) for x in paired_difference(np.array([[1.0, 3, 2, 6]]), np.zeros((1, 4)), list("abcd"))]
    [3.0, 3.437]
    """
    difference, image = a.mean(0) - b.mean(0), np.unique(images, return_inverse=True)[1]
    mean, count = float(difference.mean()), image.max() + 1
    if count < 2:
        return mean, float("inf")
    by_image = np.bincount(image, difference - mean) / len(difference)
    parts = [(by_image @ by_image * count / (count - 1), count - 1)]
    parts += [(each.mean(1).var(ddof=1) / len(each), len(each) - 1) for each in (a, b) if len(each) > 1]
    if not (variance := sum(part for part, _ in parts)):
        return mean, 0.0
    freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)
    return mean, float(stdtrit(freedom, 0.975) * variance**0.5)

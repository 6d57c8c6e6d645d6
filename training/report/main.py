"""Sorts runs by task, and gives each task its section."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from kg.common.files import Files, PathLike, home_folder, listed
from kg.embeddings.files import EmbeddingFolder
from loaders.features.photographs import Photographs
from training.report.answers import answers_section, differences
from training.report.compare import grouped
from training.report.gans import gans_section
from training.report.page import write_page
from training.runs import Run


def write_report(
    runs: Files, file: PathLike, *, images: PathLike | None = None, concepts: Sequence[str] = ()
) -> dict[str, Any]:
    """One page on run folders, and on embeddings by id or name. Examples are drawn on `images`, a folder or zip.

    Returns the paired differences too.
    """
    paths, stored = list(dict.fromkeys(listed(runs))), EmbeddingFolder(home_folder())
    folders = [path for path in paths if (path / "run.json").exists() or len(path.parts) > 1]
    by_task: dict[str, list[Run]] = {}
    for run in map(Run, folders):
        by_task.setdefault(run.read().task, []).append(run)
        run.require_finished()
    sections: list[Callable[[], str]] = []
    compared = []
    for task, found in by_task.items():
        if task == "gan":
            sections.append(partial(gans_section, found))
        else:
            groups = grouped(found)
            sections.append(partial(answers_section, groups, Photographs(images) if images else None))
            compared += differences(groups)
    if embeddings := [stored.open(str(path)) for path in paths if path not in folders]:
        from training.report.embeddings import embeddings_section

        sections.append(partial(embeddings_section, embeddings, concepts))
    write_page(file, "conceptdialog", sections)
    return {"file": str(Path(file))} | ({"differences": compared} if compared else {})

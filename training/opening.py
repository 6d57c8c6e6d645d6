"""Opens a finished run of either task."""

from typing import Any

from kg.common.files import PathLike
from kg.errors import InputError
from training.runs import Run


def open_run(folder: PathLike, **options: Any) -> Any:
    """A `DialogRun` or a `VqaRun`. The options are `features`, `bundle`, `graph` and `gnn`."""
    if (task := Run(folder).read().task) == "dialog":
        from training.dialog.run import DialogRun

        return DialogRun(folder, **options)
    if task == "vqa":
        from training.vqa.run import VqaRun

        return VqaRun(folder, **options)
    raise InputError(f"{folder} is a {task} run, which answers no questions; see `kg report` and `kg features extract`")

"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from kg.cli.shared import given, option, pairs
from kg.errors import InputError


def _training(description: str) -> Any:
    return option(description, rich_help_panel="Training")


Out = Annotated[Path, option("The run's folder.")]
Config = Annotated[Path | None, _training("A YAML or TOML file of settings. Options here override it.")]
Epochs = Annotated[int | None, _training("Passes over the data.")]
Seed = Annotated[int | None, _training("Default: 0.")]
Precision = Annotated[str | None, _training("full (the default), bf16 or fp16.")]
Workers = Annotated[int | None, _training("Loader processes.")]
Devices = Annotated[int | None, _training("Processes on each machine: a GPU each, if there are GPUs.")]
Nodes = Annotated[int | None, _training("Machines, under torchrun or srun.")]
Bundle = Annotated[Path | None, option("Take subgraphs from `kg cache export`, with no Neo4j.")]
Words = Annotated[list[str] | None, option("A table of word vectors to start from. Repeat it to join several.")]
Concepts = Annotated[str | None, option("A table of concept vectors. Default: the embedding's.")]
GraphControl = Annotated[str | None, option("true (the default), or a control: shuffled or none.")]
NewGnn = Annotated[str | None, option("A knowledge encoder: a name such as gat, or your own as FILE:CLASS.")]
OwnGnn = Annotated[str | None, option("FILE:CLASS, if the run was trained with a GNN of your own.")]
OtherFeatures = Annotated[str | None, option("Another table of regions than the run's, by the same extractor.")]

_SETTINGS = "model", "decoder", "epochs", "seed", "precision", "workers", "devices", "nodes", "fusion", "size"


def settings_of(ctx: typer.Context, presets: Any) -> dict[str, Any]:
    """Those of a command's options that are settings, over its `--set`."""
    from training.settings import from_preset

    found = pairs(ctx.params["overrides"]) | given(**{name: ctx.params.get(name) for name in _SETTINGS})
    if control := ctx.params.get("graph"):
        found["subgraphs"] = control
    from_preset(presets, next(iter(presets)), found)  # A key that is no setting must not be taken for an argument.
    return found


def one(files: list[Path], name: str) -> Path:
    if len(files) != 1:
        raise InputError(f"{name} takes one file here, and {len(files)} are given")
    return files[0]


class TakesFiles(TyperCommand):
    """Lets `--train`, `--val` and `--data` be followed by several files, as questions and their annotations are."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        for argument in args:
            before = spread[-2] if len(spread) > 1 else None
            if before in ("--train", "--val", "--data") and argument[:1] != "-" and not Path(argument).is_dir():
                spread.append(before)
            spread.append(argument)
        return super().parse_args(ctx, spread)

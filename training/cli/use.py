"""`kg evaluate`, `kg predict`, `kg chat` and `kg report`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from kg.cli.shared import Json, given, option, show, to_json
from kg.errors import InputError
from training.cli.options import Bundle, OtherFeatures, OwnGnn, TakesFiles, one


def _only_dialogs(run: Any, **options: Any) -> dict[str, Any]:
    if (found := given(**options)) and run.info.task != "dialog":
        raise InputError(f"--{next(iter(found))} is for Visual Dialog, and {run.run.folder} is a {run.info.task} run")
    return found


def evaluate(
    run: Path,
    data: Annotated[list[Path] | None, option("The files to measure on. Default: the run's validation data.")] = None,
    dense: Annotated[Path | None, option("Dense annotations, for NDCG.")] = None,
    features: OtherFeatures = None,
    bundle: Bundle = None,
    gnn: OwnGnn = None,
    json: Json = False,
) -> None:
    """Measure a trained run with the official metrics."""
    from training.opening import open_run

    opened = open_run(run, features=features, bundle=bundle, gnn=gnn)
    files = one(data, "--data") if data and opened.info.task == "dialog" else data
    show(opened.evaluate(files, **_only_dialogs(opened, dense=dense)), json)


def predict(
    run: Path,
    data: Annotated[list[Path], option("Dialogs or questions. They need no answers.")],
    out: Annotated[Path, option("The submission to write.")],
    beam: Annotated[int | None, option("Have a generative run write its own answers. 1 is greedy.")] = None,
    features: OtherFeatures = None,
    bundle: Bundle = None,
    gnn: OwnGnn = None,
    json: Json = False,
) -> None:
    """Write a submission in the challenge's format."""
    from training.opening import open_run

    if out.exists() and any(out.samefile(each) for each in data if each.exists()):
        raise InputError(f"{out} is the data itself; name another file")
    opened = open_run(run, features=features, bundle=bundle, gnn=gnn)
    files = one(data, "--data") if opened.info.task == "dialog" else data
    show(opened.predict(files, out, **_only_dialogs(opened, beam=beam)), json)


evaluate.cls = predict.cls = TakesFiles  # type: ignore[attr-defined]


def chat(
    run: Path,
    image: Annotated[str, typer.Argument(help="A photograph, or the id of an image in the run's table.")],
    question: Annotated[list[str] | None, option("Repeat it for more. Default: read lines from the keyboard.")] = None,
    caption: Annotated[str | None, option("For a dialog. Default: the labels of the regions.")] = None,
    gnn: OwnGnn = None,
    json: Json = False,
) -> None:
    """Put questions to a trained run about a photograph."""
    from training.chat import Chat, described
    from training.opening import open_run

    conversation = Chat(open_run(run, gnn=gnn)).about(image, caption)
    if not question and sys.stdin.isatty():
        print("Type a question a line. Ctrl-D ends.", file=sys.stderr)
    for line in question or filter(str.strip, sys.stdin):
        answer = conversation.ask(line.strip())
        print(to_json(answer) if json else described(answer), flush=True)


def report(
    runs: Annotated[list[str], typer.Argument(help="Run folders, or embeddings by id or name.")],
    out: Path = Path("report.html"),
    images: Annotated[Path | None, option("A folder or zip of photographs, to draw the examples on.")] = None,
    concept: Annotated[list[str] | None, option("A concept for an embedding's map. Repeat it for more.")] = None,
    json: Json = False,
) -> None:
    """Write one page that compares runs."""
    from training.report.main import write_report

    show(write_report(runs, out, images=images, concepts=concept or ()), json)

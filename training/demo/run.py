"""Runs the demo in a `KG_HOME` of its own, on a server of its own."""

import shutil
from typing import Any

import msgspec
import numpy as np
from filelock import FileLock

from kg.common.files import PathLike, home_folder, require_empty
from kg.common.progress import note
from kg.graph import Graph
from loaders.features.store import FeatureStore
from training.demo.scenes import write_demo_data
from training.dialog.evaluate import score_options
from training.dialog.run import DialogRun
from training.dialog.train import train_dialog
from training.embed.data import triples_from_graph
from training.embed.experiment import train_embedding

# Hiding words of the caption keeps a model from learning each thing's place by heart, with no use for the graph.
SETTINGS: dict[str, Any] = {"width": 48, "word_width": 16, "word_dropout": 0.8, "option_share": 1.0, "epochs": 4}


def run_demo(home: PathLike | None = None) -> dict[str, Any]:
    """The metrics of each model, and one dialog. The user's graph and `NEO4J_URI` are left alone."""
    graph = Graph(home_folder(home) / "demo")
    assert graph.server is not None
    mark = graph.home / "made-by-kg-demo"
    if not mark.exists():  # The folder is emptied below, so it must be ours.
        require_empty(graph.home).mkdir(parents=True, exist_ok=True)
        mark.touch()
    with FileLock(graph.home / "demo.lock"):
        graph.server.stop()
        for folder in graph.home.glob("*/"):  # what an earlier demo left
            shutil.rmtree(folder)
        try:
            return _run(graph)
        finally:
            graph.server.stop()


def _run(graph: Graph) -> dict[str, Any]:
    data, runs = graph.home / "data", graph.home / "runs"
    note(f"writing a model-written graph and generated dialogs to {data}")
    write_demo_data(data)
    graph.load(data / "facts.csv")
    embedding = train_embedding(triples_from_graph(graph, holdout=0), graph=graph, dim=32).info.id
    FeatureStore(graph.home).import_files(data / "regions.tsv", "scenes", replace=True)

    models, answers = {}, {}
    for name in ("kbgn", "kbgn-gcn"):
        note(f"training {name}")
        options = {"embedding": embedding, "threshold": 0.0} if name == "kbgn-gcn" else None
        metrics = train_dialog(
            data / "train.json",
            data / "val.json",
            "scenes",
            runs / name,
            preset="small",
            graph=graph,
            subgraph_options=options,
            model=name,
            **SETTINGS,
        )
        run = DialogRun(runs / name, graph=graph)
        dialogs = run.data()
        best = score_options(run.model, dialogs).argmax(-1)
        right = best == dialogs.targets
        models[name] = metrics | {
            "r@1 on colours": float(right[:, :2].mean()),
            "r@1 on places": float(right[:, 2].mean()),
        }
        answers[name] = [dialogs.answers[n] for n in np.take_along_axis(dialogs.options[0], best[0, :, None], -1)[:, 0]]

    dialog = dialogs.dialogs[0]
    rounds = [
        {"question": question, "truth": dialog.answers[t]} | {name: said[t] for name, said in answers.items()}
        for t, question in enumerate(dialog.questions)
    ]
    facts = msgspec.to_builtins(graph.subgraph(dialog, **options or {})[-1].edges)
    return {"models": models, "example": {"caption": dialog.caption, "rounds": rounds, "facts": facts}}

"""The report on embeddings."""

import html
from collections.abc import Sequence

import numpy as np
import safetensors.numpy
from matplotlib.figure import Figure

from kg.common.files import PathLike
from kg.common.rendering import html_table
from kg.embeddings.files import Embedding
from kg.embeddings.scores import DROPPED_SHARE, edge_scores
from kg.relations import SYMMETRIC_MERGED
from kg.terms import name_of
from kg.view.triples import pack
from training.embed.compare import summary
from training.embed.predict import find_entity
from training.report.page import curves, svg, write_page

_MAPPED, _RELATIONS_DRAWN = 40, 40


def _label(run: Embedding) -> str:
    return run.info.name or run.info.id


def _by_relation(runs: Sequence[Embedding]) -> str:
    results = [run.info.metrics.get("relations", {}) for run in runs]
    sizes = {name: row["triples"] for each in results for name, row in each.items()}
    names = sorted(sizes, key=lambda name: -sizes[name])[:_RELATIONS_DRAWN]
    figure = Figure((8, 1 + 0.25 * len(names) * len(runs) ** 0.5))
    axes, height = figure.subplots(), 0.8 / len(runs)
    for n, (run, each) in enumerate(zip(runs, results, strict=True)):
        axes.barh(
            np.arange(len(names)) + n * height,
            [each.get(name, {}).get("mrr", 0) for name in names],
            height,
            label=_label(run),
        )
    axes.set_yticks(np.arange(len(names)) + 0.4 - height / 2, [f"{name} ({sizes[name]})" for name in names])
    axes.set(xlabel="test MRR (test triples in brackets)")
    axes.invert_yaxis()
    axes.legend()
    return svg(figure)


def _map(run: Embedding, rows: Sequence[int]) -> str:
    vectors = run.entities.values[rows] - run.entities.values[rows].mean(0)
    points = np.pad(vectors @ np.linalg.svd(vectors, full_matrices=False)[2][:2].T, ((0, 0), (0, 1)))[:, :2]
    figure = Figure((9, 6))
    axes = figure.subplots()
    axes.scatter(points[:, 0], points[:, 1], s=12)
    for row, point in zip(rows, points, strict=True):
        axes.annotate(name_of(run.entities.keys[row]), point, xytext=(3, 3), textcoords="offset points", fontsize=9)
    axes.set(xticks=[], yticks=[], title="the first two principal components of these concepts' vectors")
    return svg(figure)


def _scores(run: Embedding, triples: np.ndarray) -> str:
    head, relation, tail = triples.T
    relations = run.relations
    edges = pack(head, relation, tail)[~np.isin(relations.keys, SYMMETRIC_MERGED)[relation] | (head <= tail)]
    kinds = {"cosine": None} | ({"translation": relations.values} if run.info.model == "TransE" else {})
    figure, tables = Figure((11, 3.4)), ""
    spread, kept = figure.subplots(1, 2)
    thresholds = np.linspace(0, 1, 101)
    for kind, translations in kinds.items():
        scores = np.sort(edge_scores(run.entities.values, edges, relations.keys, translations))
        shares = 1 - np.searchsorted(scores, thresholds, "right") / len(scores)
        spread.hist(scores, thresholds, alpha=0.6, label=kind)
        kept.plot(thresholds, shares)
        row = {
            f"{threshold:.2f}": f"{share:.1%}"
            for threshold, share in zip(thresholds[40::5], shares[40::5], strict=True)
        }
        tables += html_table(
            f"Edges kept by each {kind} threshold; the default is {np.quantile(scores, DROPPED_SHARE):.3f}", [row]
        )
    spread.set(title="edges by score", xlabel="score")
    spread.legend()
    kept.set(title="share of edges kept", xlabel="threshold")
    return svg(figure) + tables


def _details(run: Embedding, concepts: Sequence[str]) -> str:
    file = run.folder / "triples.safetensors"
    triples = np.concatenate(list(safetensors.numpy.load_file(file).values())) if file.exists() else None
    if concepts:
        rows = [find_entity(run.entities.index, text) for text in concepts]
    elif triples is not None:
        rows = np.argsort(-np.bincount(triples[:, ::2].ravel()), kind="stable")[:_MAPPED].tolist()
    else:
        rows = list(range(min(run.entities.info.count, _MAPPED)))
    by_relation = [{"relation": name} | row for name, row in run.info.metrics.get("relations", {}).items()]
    return (
        f"<h2>{html.escape(_label(run))}</h2><h3>Map</h3>{_map(run, rows)}"
        + ("" if triples is None else f"<h3>Scores</h3>{_scores(run, triples)}")
        + (html_table("Test results by relation", by_relation) if by_relation else "")
    )


def embeddings_section(runs: Sequence[Embedding], concepts: Sequence[str]) -> str:
    body = "<h1>Embeddings</h1>" + html_table("Filtered metrics, on test unless marked", [summary(run) for run in runs])
    if trained := [run for run in runs if run.info.history]:
        titles = {"loss": "training loss", "valid_mrr": "validation MRR"}
        body += f"<h2>Training</h2>{curves({_label(run): run.info.history for run in trained}, titles)}"
        body += f"<h2>By relation</h2>{_by_relation(trained)}"
    return body + "".join(_details(run, concepts) for run in runs)


def report_embeddings(runs: Sequence[Embedding], file: PathLike, concepts: Sequence[str] = ()) -> None:
    """The map shows `concepts`, or else the best connected."""
    write_page(file, "Embeddings", [lambda: embeddings_section(runs, concepts)])

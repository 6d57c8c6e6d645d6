"""The report on Visual Dialog or VQA runs."""

from collections.abc import Sequence
from html import escape
from itertools import combinations

import numpy as np
from matplotlib.figure import Figure

from kg.common.rendering import html_table
from kg.terms import CREDIT, name_of
from loaders.features.photographs import Photographs
from training.report.compare import Group, paired_difference
from training.report.page import address_of, curves, svg
from training.results import Answer

_TASKS = {"dialog": ("Visual Dialog", "mrr", 4), "vqa": ("VQA", "accuracy", 2)}  # title, main metric, decimals


def differences(groups: Sequence[Group]) -> list[dict[str, object]]:
    """Each pair of groups that were validated on the same items."""
    rows: list[dict[str, object]] = []
    for b, a in combinations([each for each in groups if each.results], 2):
        if a.results[0].data == b.results[0].data:
            mean, half = paired_difference(a.scores(), b.scores(), a.results[0].image)
            seeds = f"{len(a.results)} and {len(b.results)}"
            rows.append(
                {"a": a.label, "b": b.label, "a - b": mean, "low": mean - half, "high": mean + half, "seeds": seeds}
            )
    return rows


def _table(groups: Sequence[Group], decimals: int) -> str:
    names = list(dict.fromkeys(name for group in groups for name in group.infos[0].metrics))

    def cell(group: Group, name: str) -> str:
        if not (values := [each.metrics[name] for each in group.infos if name in each.metrics]):
            return ""
        return f"{np.mean(values):.{decimals}f}" + (f" ± {np.std(values, ddof=1):.{decimals}f}" if values[1:] else "")

    rows = [{"model": g.label, "seeds": len(g.runs)} | {name: cell(g, name) for name in names} for g in groups]
    return html_table("Validation after the last epoch: the mean over seeds, and their standard deviation", rows)


def _differences(groups: Sequence[Group], metric: str, decimals: int) -> str:
    rows = [
        {name: f"{value:+.{decimals}f}" if isinstance(value, float) else value for name, value in row.items()}
        for row in differences(groups)
    ]
    caption = (
        f"Paired differences in {metric}, with 95% intervals over images and seeds. A side with one seed adds no "
        "spread of its own, so its interval is too narrow. Nothing corrects for the number of comparisons."
    )
    return f"<h2>Differences</h2>{html_table(caption, rows)}" if rows else ""


def _breakdowns(groups: Sequence[Group], metric: str, decimals: int) -> str:
    tables = ""
    for by in groups[0].results[0].groups:
        rows = []
        for group in groups:
            kinds, scores = np.array(group.results[0].groups[by]), group.scores().mean(0)
            names = sorted(set(kinds.tolist()), key=lambda name: name.zfill(4))
            rows.append({"model": group.label} | {n: f"{scores[kinds == n].mean():.{decimals}f}" for n in names})
        columns = dict.fromkeys((name for row in rows for name in row), "")
        tables += f"<h2>By {escape(by)}</h2>" + html_table(metric, [columns | row for row in rows])
    return tables


def _relations(groups: Sequence[Group]) -> str:
    counts = next((each.results[0].relations for each in groups if each.results[0].relations), None)
    if not counts:
        return ""
    figure = Figure((11, 4))
    names = sorted(counts["validation"], key=counts["validation"].__getitem__)
    for axes, (split, each) in zip(
        figure.subplots(1, len(counts), sharey=True, squeeze=False)[0], counts.items(), strict=True
    ):
        axes.bar_label(axes.barh(names, [each[name] for name in names]), fmt="{:,.0f}", fontsize=7)
        axes.set(title=split, xlabel="edges kept, in the first thousand items")
    return f"<h2>Relations in the subgraphs</h2>{svg(figure)}<p><small>Facts from {CREDIT}.</small></p>"


def _picture(example: Answer, photographs: Photographs | None) -> str:
    width, height, drawn = 320, 240, ""
    if photographs and (position := photographs.find([example.image_id])[0]) >= 0:
        image = photographs.read(position, width)
        height = max(width * image.height // image.width, 1)
        drawn = f'<image width="{width}" height="{height}" href="{address_of(image.resize((width, height)))}"/>'
    for region in reversed(example.regions):
        if region.box:
            left, top, right, bottom = np.array(region.box) * [width, height, width, height]
            strength = 0.25 + 0.75 * region.weight / example.regions[0].weight
            drawn += (
                f'<g opacity="{strength:.2f}"><rect x="{left:.0f}" y="{top:.0f}" width="{right - left:.0f}" '
                f'height="{bottom - top:.0f}" fill="none" stroke="#e4572e" stroke-width="{4 * strength:.1f}"/>'
                f'<text x="{left + 3:.0f}" y="{top + 14:.0f}" fill="#fff" stroke="#1d2733" stroke-width="3" '
                f'paint-order="stroke">{escape(region.name())}</text></g>'
            )
    return f'<svg viewBox="0 0 {width} {height}">{drawn}</svg>'


def _example(example: Answer, photographs: Photographs | None) -> str:
    lines = {
        "Answer": [f"{example.answer} (truth: {example.truth})"],
        "Regions": [f"{each.name()} {each.weight:.0%}" for each in example.regions],
        "Turns": [f"{text} {weight:.0%}" for text, weight in example.turns],
        "Facts": [f"{name_of(each.start)} {each.relation} {name_of(each.end)}" for each in example.facts],
    }
    text = "".join(f"<p><small>{name}</small> {escape('; '.join(each))}</p>" for name, each in lines.items() if each)
    heading = f"<p><b>{escape(example.question)}</b> <small>image {escape(str(example.image_id))}</small></p>"
    return f'<div class="example">{_picture(example, photographs)}<div>{heading}{text}</div></div>'


def answers_section(groups: Sequence[Group], photographs: Photographs | None) -> str:
    title, metric, decimals = _TASKS[groups[0].infos[0].task]
    histories = {
        f"{group.label}, seed {info.settings['seed']}": run.history()
        for group in groups
        for run, info in zip(group.runs, group.infos, strict=True)
    }
    body = f"<h1>{title}</h1>{_table(groups, decimals)}{_differences(groups, metric, decimals)}<h2>Training</h2>"
    body += curves(histories, {"loss": "training loss", metric: f"validation {metric}"})
    if detailed := [each for each in groups if each.results]:
        body += _breakdowns(detailed, metric, decimals) + _relations(detailed) + "<h2>What the models attended to</h2>"
    for n, group in enumerate(detailed):
        shown = "".join(_example(each, photographs) for each in group.results[0].examples)
        body += f"<details{'' if n else ' open'}><summary>{escape(group.label)}</summary>{shown}</details>"
    return body

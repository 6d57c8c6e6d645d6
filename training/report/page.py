"""What every report shares: the page, its drawings and its pictures."""

import base64
import html
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from PIL import Image

from kg.common.files import PathLike, new_file

_STYLE = """
body { max-width: 70rem; margin: 2rem auto; font: 15px/1.45 system-ui, sans-serif; color: #1d2733 }
svg { max-width: 100%; height: auto } table { border-collapse: collapse; margin: 1rem 0 } caption { text-align: left }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #dde3e9; text-align: left }
.example { display: flex; gap: 1.5rem; margin: 1rem 0 } .example svg { flex: none; width: 16rem; background: #eef2f6 }
.example p { margin: .2rem 0 } small { color: #586878 }
"""
_DRAWING: Any = {"text.parse_math": False, "svg.fonttype": "none", "axes.spines.top": False, "axes.spines.right": False}


def svg(figure: Figure) -> str:
    figure.savefig(out := io.StringIO(), format="svg", bbox_inches="tight")
    return "<svg" + out.getvalue().partition("<svg")[2]


def curves(histories: Mapping[str, Sequence[Mapping[str, float]]], titles: Mapping[str, str]) -> str:
    """A panel for each key of `titles`, with a line a history."""
    figure = Figure((11, 3.4))
    for axes, (key, title) in zip(figure.subplots(1, len(titles), squeeze=False)[0], titles.items(), strict=True):
        for label, history in histories.items():
            rows = [row for row in history if key in row]
            axes.plot([row["epoch"] for row in rows], [row[key] for row in rows], ".-", label=label)
        axes.set(title=title, xlabel="epoch")
    axes.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    return svg(figure)


def address_of(image: Image.Image, kind: str = "jpeg") -> str:
    image.save(out := io.BytesIO(), kind)
    return f"data:image/{kind};base64,{base64.b64encode(out.getvalue()).decode()}"


def write_page(file: PathLike, title: str, sections: Sequence[Callable[[], str]]) -> None:
    with matplotlib.rc_context(_DRAWING):
        body = "".join(section() for section in sections)
    with new_file(file) as draft:
        head = f'<!doctype html><meta charset="utf-8"><title>{html.escape(title)}</title><style>{_STYLE}</style>'
        draft.write_text(head + body, "utf-8")

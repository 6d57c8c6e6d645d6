"""The explorer as one page that needs no network, served or saved."""

import base64
import hashlib
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

import msgspec

from kg.common.files import PathLike, new_file
from kg.dialogs import Dialog
from kg.terms import CREDIT

if TYPE_CHECKING:
    from kg.graph import Graph

_STATIC = Path(__file__).with_name("static")
_SCRIPTS = "vendor/cytoscape.min.js", "common.js", "picture.js", "concepts.js", "dialog.js", "chat.js", "main.js"


def page(saved: dict[str, Any] | None = None) -> str:
    """With `saved`, an explained dialog, the page shows that and asks no server for anything."""
    html, style, *scripts = (
        (_STATIC / name).read_text("utf-8") for name in ("explorer.html", "explorer.css", *_SCRIPTS)
    )
    script = ";\n".join(scripts)
    return Template(html).substitute(
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        saved=msgspec.json.encode(saved).decode().replace("<", "\\u003c"),
        credit=CREDIT,
    )


def save_dialog_page(graph: "Graph", dialog: Dialog, file: PathLike, **options: Any) -> None:
    with new_file(file) as draft:
        draft.write_text(page(graph.explain(dialog, **options)), "utf-8")

"""The `kg` command. Other packages add to it through the entry-point group `conceptdialog.commands`."""

import sys
import warnings
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from kg.errors import KgError

# Typer inspects every command that it is given, so each is imported and built only when it is called.
_COMMANDS = {
    **dict.fromkeys(["server", "load", "info", "serve"], "kg.cli.admin"),
    **dict.fromkeys(["edges", "path", "related", "ancestors", "common", "search", "export", "cypher"], "kg.cli.ask"),
    **dict.fromkeys(["ground", "subgraph", "cache"], "kg.cli.subgraphs"),
}


def _added() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group="conceptdialog.commands")}


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [*_COMMANDS, *sorted(_added())]

    def get_command(self, ctx: Any, name: str) -> Any:
        if name in _COMMANDS:
            target = getattr(import_module(_COMMANDS[name]), name)
        elif point := _added().get(name):
            target = point.load()
        else:
            return None
        if isinstance(target, typer.Typer):
            command: Any = typer.main.get_group(target)
        else:
            single = typer.Typer(add_completion=False)
            single.command(cls=getattr(target, "cls", None))(target)
            command = typer.main.get_command(single)
        command.name = name
        return command


app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def _root() -> None:
    """Commonsense knowledge as a service: ConceptNet in Neo4j, embeddings, subgraphs, Visual Dialog and VQA."""


def main() -> None:
    warnings.filterwarnings("ignore", ".*torch.jit.script.*")  # PyG's use of it is nothing that a user can mend.
    try:
        app(prog_name="kg")
    except (KgError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)

"""What every command shares: its options for output, and how results are printed."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from kg.common.rendering import cell, csv_lines, plain, text_table
from kg.errors import InputError
from kg.query.results import Result

if TYPE_CHECKING:
    from kg.graph import Graph

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print the rows as CSV.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting of the preset.")
]


def option(description: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=description, **more)


def group(description: str | None = None) -> typer.Typer:
    return typer.Typer(help=description, no_args_is_help=True, add_completion=False)


def connect() -> "Graph":
    """The driver imports numpy and pandas if it can, which triples its start-up time. No command needs it to."""
    hidden = [name for name in ("numpy", "pandas", "pyarrow") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        from kg import graph
    finally:
        for name in hidden:
            del sys.modules[name]
    return graph.connect()


def parsed(text: str) -> Any:
    """JSON where it can be, and text otherwise."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return text


def pairs(items: Iterable[str] | None) -> dict[str, Any]:
    """KEY=VALUE arguments.

    >>> pairs(["n=3", "term=dog", 'code="007"'])
    {'n': 3, 'term': 'dog', 'code': '007'}
    """
    found = {}
    for item in items or ():
        key, equals, text = item.partition("=")
        if not (key and equals):
            raise InputError(f"expected KEY=VALUE, not {item!r}")
        found[key] = parsed(text)
    return found


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def to_json(value: Any) -> str:
    return msgspec.json.encode(value, enc_hook=str).decode()


def show(value: Any, as_json: bool, as_csv: bool = False) -> None:
    """Print a `Result`, a list of rows, or a dict."""
    if as_json:
        print(value.to_json() if isinstance(value, Result) else to_json(value))
    elif as_csv:
        sys.stdout.writelines(csv_lines(plain(list(value))))
    elif isinstance(value, Result):
        print(value.to_text())
    elif isinstance(value, list):
        print(text_table(value) if value else "(none)")
    else:
        _show_fields(plain(value), "")


def _show_fields(fields: dict[str, Any], indent: str) -> None:
    for name, value in fields.items():
        if not (isinstance(value, dict) and value):
            print(f"{indent}{cell(name)}: {'none' if value in (None, {}) else cell(str(value))}")
            continue
        print(f"{indent}{cell(name)}:")
        if all(isinstance(each, dict) for each in value.values()):
            for line in text_table([{"": key} | each for key, each in value.items()]).splitlines():
                print(f"{indent}  {line}")
        else:
            _show_fields(value, f"{indent}  ")

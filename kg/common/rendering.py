"""Rows for a terminal, a page or a spreadsheet, in each of which users' text stays text."""

import csv
import html
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec


def plain(value: Any) -> Any:
    """As lists, dicts and scalars; anything else as its text."""
    return msgspec.to_builtins(value, enc_hook=str)


def cell(value: Any) -> str:
    """A value for a person to read, with nothing in it that a terminal would obey."""
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.1f}"
    text = (
        "" if value is None else msgspec.json.encode(value).decode() if isinstance(value, list | dict) else str(value)
    )
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def text_table(rows: Sequence[dict[str, Any]]) -> str:
    from rich.cells import cell_len

    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [[cell(name) for name in columns], *([cell(row.get(name)) for name in columns] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    padded = (
        [text + " " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True)] for line in lines
    )
    return "\n".join("  ".join(line).rstrip() for line in padded)


def html_table(caption: str, rows: Sequence[dict[str, Any]]) -> str:
    lines = [[f"<th>{html.escape(name)}</th>" for name in (rows[0] if rows else ())]]
    lines += [[f"<td>{html.escape(cell(value))}</td>" for value in row.values()] for row in rows]
    body = "".join(f"<tr>{''.join(line)}</tr>" for line in lines)
    return f"<table><caption>{html.escape(caption)}</caption>{body}</table>"


def csv_lines(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    """CSV under a header. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def line(values: Iterable[Any]) -> str:
        texts = (msgspec.json.encode(each).decode() if isinstance(each, list | dict) else each for each in values)
        csv.writer(out := io.StringIO()).writerow(
            f"'{each}" if isinstance(each, str) and each.startswith(tuple("=+-@\t\r")) else each for each in texts
        )
        return out.getvalue()

    for number, row in enumerate(rows):
        if not number:
            yield line(row)
        yield line(row.values())

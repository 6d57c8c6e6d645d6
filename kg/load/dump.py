"""Streams ConceptNet's assertion dump: five tab-separated columns, no header and no quoting."""

import codecs
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec
import polars as pl

from kg.common.files import open_input, read_lines
from kg.common.progress import note
from kg.errors import InputError
from kg.load.assertions import SCHEMA, with_terms

BLOCK_BYTES = 8 << 20
MAX_LINE_BYTES = 1 << 20
MAX_URI_BYTES = 2000  # Neo4j's index takes about 8,000.
_NOTES = 5


class _Details(msgspec.Struct, gc=False, rename="camel"):
    weight: float = 1.0
    dataset: str | None = None
    license: str | None = None
    sources: msgspec.Raw = msgspec.Raw(b"[]")
    surface_text: str | None = None
    surface_start: str | None = None
    surface_end: str | None = None


_decode = msgspec.json.Decoder(_Details).decode
_DETAILS = {"details": pl.String} | dict.fromkeys(_Details.__struct_fields__, pl.String) | {"weight": pl.Float64}


class _Block(NamedTuple):
    rows: pl.DataFrame
    lines: int
    skipped: Counter[str]
    malformed: list[int]  # line numbers within the block


def _row_pattern(language: str) -> str:
    concept = rf"/c/(?:{language})/[^/\t][^\t]*"
    return rf"^[^\t]*\t/r/[^\t]+\t{concept}\t{concept}\t"


def is_dump(path: Path) -> bool:
    return any(re.match(r'"?/a/|[^\t]*\t/r/.*\t.*\t.*\t\{', line) for _, line in islice(read_lines(path), 20))


def read_dump(path: Path, languages: Sequence[str], skipped: Counter[str]) -> pl.DataFrame:
    """The assertions whose two ends are both in the given languages; `all` keeps every language."""
    wanted = _row_pattern(r"[^/\t]+" if "all" in languages else "|".join(map(re.escape, languages)))
    parts, lines = [pl.DataFrame(schema=SCHEMA)], 0
    for block in _parsed_blocks(path, wanted):
        for number in block.malformed[: max(_NOTES - skipped["malformed"], 0)]:
            note(f"{path}, line {lines + number}: skipped; expected the tab-separated URI, relation, ends and JSON")
        parts.append(block.rows)
        lines += block.lines
        skipped += block.skipped
    return pl.concat(parts)


def _parsed_blocks(path: Path, wanted: str) -> Iterator[_Block]:
    """Blocks are parsed on other threads while the next is decompressed."""
    pending: deque[Future[_Block]] = deque()
    with open_input(path) as file, ThreadPoolExecutor(2) as pool:
        while data := file.read(BLOCK_BYTES):
            rest = file.readline(MAX_LINE_BYTES)
            if len(rest) == MAX_LINE_BYTES:
                raise InputError(f"{path} has a line of more than {MAX_LINE_BYTES:,} bytes")
            pending.append(pool.submit(_parse, (data + rest).removeprefix(codecs.BOM_UTF8), wanted))
            if len(pending) > 2:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _parse(data: bytes, wanted: str) -> _Block:
    try:
        lines = pl.read_lines(data, name="line", row_index_name="number", row_index_offset=1)
    except pl.exceptions.ComputeError:
        data.decode()  # Bytes that are not UTF-8 are reported as in any other file.
        raise
    line = pl.col("line")
    keep = lines["line"].str.contains(wanted)
    others = lines.filter(~keep)
    odd = others.filter(~line.str.contains(_row_pattern(r"[^/\t]+")))
    filled = odd.filter(line.str.contains(r"\S"))
    broken = filled.filter(~line.str.contains(r"^[^\t]*\t/r/ExternalURL\t"))

    columns = line.str.splitn("\t", 5).struct.rename_fields(["uri", "type", "start", "end", "details"])
    rows = lines.filter(keep).select("number", columns).unnest("line").with_columns(pl.col("type").str.slice(3))
    rows = rows.join(_read_details(rows["details"].unique()), "details", "left")
    good = pl.col("weight").is_not_null() & pl.all_horizontal(pl.col("start", "end").str.len_bytes() <= MAX_URI_BYTES)
    malformed = sorted([*broken["number"], *rows.filter(~good)["number"]])
    skipped = Counter(language=len(others) - len(odd), external_url=len(filled) - len(broken), malformed=len(malformed))
    return _Block(with_terms(rows.filter(good)), len(lines), skipped, malformed)


def _read_details(texts: pl.Series) -> pl.DataFrame:
    """The last column, decoded once for each distinct text. Those that are not JSON are left out."""
    rows = []
    for text in texts:
        bare = text.strip()[1:-1].replace('""', '"') if text.startswith('"') else text  # as pandas saves it again
        try:
            weight, dataset, licence, sources, *surface = msgspec.structs.astuple(_decode(bare))
        except (msgspec.DecodeError, RecursionError):
            continue
        rows.append((text, weight, dataset, licence, bytes(sources).decode(), *surface))
    return pl.DataFrame(rows, _DETAILS, orient="row")

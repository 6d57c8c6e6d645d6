"""`kg load`: reads a file, then puts it in place of the present graph."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from kg import state as states
from kg.common.files import PathLike, cache_folder, check_format
from kg.common.progress import note
from kg.embeddings.transfer import obtain
from kg.errors import InputError, NotFound
from kg.load.assertions import tabulate
from kg.load.bulk import load_bulk
from kg.load.dump import is_dump, read_dump
from kg.load.own_facts import add_facts, read_facts
from kg.load.staged import load_staged
from kg.server.java import find_java
from kg.state import State

if TYPE_CHECKING:
    from kg.graph import Graph

_OTHER_DATA = """
MATCH (c) WHERE NOT c:KgState|KgScore|KgEmbedding|KgStaged AND NOT (c:Concept AND coalesce(c.uri, '') STARTS WITH '/c/')
RETURN 1 LIMIT 1
"""


def load(graph: "Graph", file: PathLike | None, languages: Sequence[str], add: bool) -> dict[str, Any]:
    languages = [code.strip().lower() for each in languages for code in each.split(",")]
    for code in languages:
        if not re.fullmatch(r"[a-z]{2,3}(-[a-z]+)*", code):
            raise InputError(f"{code!r} is not a language code such as en, fr or ja; `all` keeps every language")
    server = graph.server
    if server:  # Fail now, rather than after the download and the reading.
        find_java()
    else:
        states.read_node(graph.db)
    if add and file is None:
        raise InputError("name the file of facts to add")
    if file is None:
        from kg.load.download import CONCEPTNET, download

        file = download(CONCEPTNET, cache_folder())
    path = Path(file)
    skipped: Counter[str] = Counter()
    if add:
        return add_facts(graph, _read(path, languages, skipped, graph.state().facts.counts), skipped)
    tables = tabulate(_read(path, languages, skipped), skipped)
    facts = tables.facts
    if absent := sorted(set(languages) - {"all", *facts.languages}):
        note(f"{path} has no assertion in {', '.join(absent)}")
    note(f"loading {facts.concepts:,} concepts and {len(tables.assertions):,} edges into Neo4j")

    with graph.write_lock():
        fresh = server is not None and server.current() is None
        previous = {} if fresh else states.read_node(graph.db)[0]
        check_format("the present graph", previous.get("format", states.FORMAT), states.FORMAT)
        kept = previous.get("embedding") if previous.get("fingerprint") == tables.fingerprint else None
        if kept:  # Its vectors may be nowhere but in the graph that is about to go.
            with suppress(NotFound):
                obtain(graph, kept)
        state = State(tables.fingerprint, path.name, facts)
        # A new store would lose whatever else the user keeps in our server, so then it is treated as anyone else's.
        if server and (fresh or not graph.db.read(_OTHER_DATA)):
            graph.mark_checked(state, load_bulk(server, tables, state))
            graph.db.relocate()
        else:
            load_staged(graph.db, tables, state)
        graph.state()
        if kept in graph.embeddings.by_label():
            note(f"the facts are the same, so putting the embedding {kept} to use again")
            graph.use_embedding(str(kept))
    return {"concepts": facts.concepts, "edges": len(tables.assertions), "skipped": dict(skipped)}


def _read(path: Path, languages: Sequence[str], skipped: Counter[str], types: Iterable[str] = ()) -> pl.DataFrame:
    if not is_dump(path):
        return read_facts(path, "en" if languages[0] == "all" else languages[0], types)
    rows = read_dump(path, languages, skipped)
    if rows.is_empty():
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in skipped.items()) or "none"
        raise InputError(f"{path} has no assertion in {', '.join(languages)} (rows skipped: {reasons})")
    return rows

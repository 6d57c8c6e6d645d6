"""Edges and pages in the JSON-LD of ConceptNet's web API."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from kg.query.results import Edge
from kg.terms import split_uri

CONTEXT = {"@context": ["http://api.conceptnet.io/ld/conceptnet5.7/context.ld.json"]}


def node(term: str, sense: str | None = None, label: str | None = None) -> dict[str, Any]:
    """
    >>> node("/c/en/example", "n/wn/cognition")["sense_label"]
    'n, cognition'
    """
    if not (term or "").startswith("/c/") or term.count("/") < 3:  # a node that a user linked to ours in Cypher
        return {"@id": term, "@type": "Node", "label": term}
    _, _, language, name = term.split("/", 3)
    found = {"@id": term, "@type": "Node", "label": label or name.replace("_", " "), "language": language, "term": term}
    if sense:
        part, *rest = sense.split("/")
        found["@id"] = f"{term}/{sense}"
        found["sense_label"] = f"{part}, {rest[-1]}" if rest[:1] in (["wn"], ["wp"]) else part
    return found


def _source(source: dict[str, Any]) -> dict[str, Any]:
    parts = sorted(map(str, source.values()))
    return {"@id": parts[0] if len(parts) == 1 else f"/and/[{'/,'.join(parts)}/]", "@type": "Source", **source}


def edge(fact: Edge) -> dict[str, Any]:
    start, end = (
        node(fact.start, fact.start_sense, fact.surface_start),
        node(fact.end, fact.end_sense, fact.surface_end),
    )
    return {
        "@id": f"/a/[{fact.relation}/,{start['@id']}/,{end['@id']}/]",
        "@type": "Edge",
        "dataset": fact.dataset,
        "end": end,
        "license": fact.license,
        "rel": {"@id": fact.relation, "@type": "Relation", "label": fact.relation[3:]},
        "sources": [_source(each) for each in fact.sources],
        "start": start,
        "surfaceText": fact.surface_text,
        "weight": fact.weight,
    }


def concept(uri: str) -> dict[str, Any]:
    return node(*split_uri(uri))


def link(path: str, parameters: Mapping[str, Any]) -> str:
    return quote(path) + (f"?{urlencode(parameters, safe='/')}" if parameters else "")


def view(path: str, parameters: Mapping[str, Any], offset: int, limit: int, total: int) -> dict[str, Any]:
    """The `view` of a page, which is there only when the page is not all there is."""

    def page(start: int) -> str:
        return link(path, {**parameters, "offset": start, "limit": limit})

    links = {"previousPage": page(max(offset - limit, 0))} if offset else {}
    if limit and offset + limit < total:
        links["nextPage"] = page(offset + limit)
    about = {"@id": page(offset), "@type": "PartialCollectionView", "paginatedProperty": "edges", "firstPage": page(0)}
    return {"view": about | links} if links else {}


def error(status: int, details: str) -> dict[str, Any]:
    return CONTEXT | {"error": {"status": status, "details": details}}

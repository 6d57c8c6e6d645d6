"""What queries return: rows that print as a table and convert to other forms."""

from collections.abc import Sequence
from typing import Any, overload

import msgspec

from kg.common.rendering import cell, csv_lines, html_table, plain, text_table
from kg.errors import InputError, optional

SHOWN_ROWS = 60


class Edge(msgspec.Struct, gc=False):
    """An assertion. Its ends are terms; their senses, such as `n/wn/animal`, are kept apart."""

    start: str
    relation: str
    end: str
    weight: float
    start_sense: str | None = None
    end_sense: str | None = None
    surface_text: str | None = None
    surface_start: str | None = None
    surface_end: str | None = None
    dataset: str | None = None
    license: str | None = None
    sources: list[dict[str, Any]] = []


class Path(msgspec.Struct):
    concepts: list[str]
    edges: list[Edge]
    cost: float

    def __str__(self) -> str:
        text = self.concepts[0]
        for edge, concept in zip(self.edges, self.concepts[1:], strict=True):
            name = edge.relation.removeprefix("/r/")
            text += f" -{name}-> {concept}" if edge.end == concept else f" <-{name}- {concept}"
        return text


class Result(Sequence[Any]):
    """A list of rows, with facts about the answer, such as `term` and `total`, as attributes."""

    def __init__(self, key: str, rows: list[Any], **about: Any) -> None:
        self.key, self.rows, self.about = key, rows, about

    def __getattr__(self, name: str) -> Any:
        known = self.__dict__
        if name == known.get("key"):
            return self.rows
        if name in known.get("about", ()):
            return self.about[name]
        raise AttributeError(name)

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> list[Any]: ...
    def __getitem__(self, index: int | slice) -> Any:
        return self.rows[index]

    def to_dict(self) -> dict[str, Any]:
        return plain(self.about | {self.key: self.rows})

    def to_json(self) -> str:
        return msgspec.json.encode(self.to_dict()).decode()

    def to_csv(self) -> str:
        return "".join(csv_lines(plain(self.rows)))

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(plain(self.rows))

    def facts(self) -> list[Edge]:
        """The distinct edges in the rows."""
        found: dict[bytes, Edge] = {}
        for row in self.rows:
            values = row.edges if isinstance(row, Path) else row.values() if isinstance(row, dict) else [row]
            for value in values:
                for edge in value if isinstance(value, list) else [value]:
                    if isinstance(edge, Edge):
                        found[msgspec.json.encode(edge)] = edge
        if self.rows and not found:
            raise InputError("these rows hold no edges, so they make no graph")
        return list(found.values())

    def to_networkx(self) -> Any:
        """A `MultiDiGraph` whose nodes are URIs."""
        import networkx

        graph = networkx.MultiDiGraph()
        graph.add_edges_from(
            (edge.start, edge.end, _properties(edge) | {"relation": edge.relation}) for edge in self.facts()
        )
        return graph

    def to_py2neo(self) -> Any:
        """A `py2neo.Subgraph`, or None if there are no rows, as py2neo has no empty one."""
        from kg.terms import language_of, name_of

        py2neo, edges = optional("py2neo"), self.facts()
        uris = dict.fromkeys(uri for edge in edges for uri in (edge.start, edge.end))
        nodes = {uri: py2neo.Node("Concept", uri=uri, name=name_of(uri), language=language_of(uri)) for uri in uris}
        links = [
            py2neo.Relationship(
                nodes[edge.start], edge.relation.removeprefix("/r/"), nodes[edge.end], **_properties(edge)
            )
            for edge in edges
        ]
        return py2neo.Subgraph(nodes.values(), links) if links else None

    def _shown(self, most: int | None) -> tuple[str, list[dict[str, Any]]]:
        about = [f"{name}: {cell(plain(value))}" for name, value in self.about.items()]
        rows = [_brief(row) for row in self.rows[:most]]
        count = f"{len(rows)} of {len(self)}" if len(rows) < len(self) else len(rows)
        return ", ".join([*about, f"{self.key} shown: {count}"]), rows

    def to_text(self, most: int | None = None) -> str:
        caption, rows = self._shown(most)
        return f"{text_table(rows)}\n({caption})".lstrip()

    def __repr__(self) -> str:
        return self.to_text(SHOWN_ROWS)

    def _repr_html_(self) -> str:
        return html_table(*self._shown(SHOWN_ROWS))


def _properties(edge: Edge) -> dict[str, Any]:
    fields = msgspec.structs.asdict(edge) | {"sources": msgspec.json.encode(edge.sources).decode()}
    return {name: value for name, value in list(fields.items())[3:] if value is not None}


def _brief(row: Any) -> dict[str, Any]:
    """The columns worth a place on a screen."""
    if isinstance(row, Edge):
        return {
            "start": row.start,
            "relation": row.relation,
            "end": row.end,
            "weight": row.weight,
            "text": row.surface_text,
        }
    if isinstance(row, Path):
        return {"cost": row.cost, "path": str(row)}

    def short(value: Any) -> Any:
        if isinstance(value, list) and value and all(isinstance(each, Edge) for each in value):
            return "; ".join(map(short, value))
        return f"{value.start} {value.relation} {value.end}" if isinstance(value, Edge) else plain(value)

    return {name: short(value) for name, value in row.items()}

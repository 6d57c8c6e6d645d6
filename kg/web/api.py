"""Routes beyond ConceptNet's: the rest of the query layer, grounding and subgraphs. They answer as `--json` prints."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from kg.dialogs import Dialog
from kg.graph import Graph
from kg.web.conceptnet import MAX_PAGE
from kg.web.routing import StrictRoute, answer

Limit = Annotated[int, Query(ge=0, le=MAX_PAGE)]


class DialogRequest(BaseModel):
    """A dialog, and subgraph options that default as they do elsewhere."""

    model_config = ConfigDict(extra="forbid")

    caption: str = ""
    turns: list[tuple[str, str]] = Field([], max_length=50, description="Earlier questions, each with its answer.")
    question: str
    max_nodes: int | None = Field(None, le=200)
    max_edges: int | None = None
    threshold: float | None = None
    score: Literal["cosine", "translation"] | None = None
    relations: str | list[str] | None = None
    language: str | None = None

    def dialog(self) -> Dialog:
        return Dialog(
            self.caption, [*(turn[0] for turn in self.turns), self.question], [turn[1] for turn in self.turns]
        )

    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude={"caption", "turns", "question"})


def api_routes(graph: Graph) -> APIRouter:
    router = APIRouter(prefix="/api", route_class=StrictRoute, tags=["conceptdialog"])

    @router.get("/info")
    def info() -> Response:
        """Counts of concepts, edges and relations, and the active embedding."""
        return answer(graph.info())

    @router.get("/search")
    def search(prefix: str, limit: Limit = 20, term_language: str = "en") -> Response:
        """Concepts that begin with some text."""
        return answer(graph.search(prefix, limit=limit, term_language=term_language).to_dict())

    @router.get("/edges")
    def edges(
        term: str,
        relation: str | None = None,
        direction: Literal["both", "out", "in"] = "both",
        language: str | None = None,
        min_weight: float | None = None,
        source: str | None = None,
        limit: Limit = 20,
        offset: int = 0,
        term_language: str = "en",
    ) -> Response:
        """A page of a term's edges, with their total."""
        filters: dict[str, Any] = {
            "direction": direction,
            "language": language,
            "min_weight": min_weight,
            "source": source,
        }
        return answer(
            graph.edges(
                term, relation=relation, limit=limit, offset=offset, term_language=term_language, **filters
            ).to_dict()
        )

    @router.get("/facts")
    def facts(term: str, limit: Annotated[int, Query(ge=0, le=100)] = 10, term_language: str = "en") -> Response:
        """A term's heaviest edges of each relation and direction."""
        return answer(graph.edges_by_relation(term, limit=limit, term_language=term_language).to_dict())

    @router.get("/paths")
    def paths(
        start: str,
        end: str,
        k: int = 5,
        relation: str | None = None,
        max_length: int = 6,
        max_degree: int = 1000,
        term_language: str = "en",
    ) -> Response:
        """The best paths between two terms."""
        found = graph.paths(
            start,
            end,
            k=k,
            relation=relation,
            max_length=max_length,
            max_degree=max_degree,
            term_language=term_language,
        )
        return answer(found.to_dict())

    @router.get("/ancestors")
    def ancestors(
        term: str, depth: int = 3, min_weight: float = 0, limit: Limit = 1000, term_language: str = "en"
    ) -> Response:
        """What a term is, by IsA."""
        return answer(
            graph.ancestors(
                term, depth=depth, min_weight=min_weight, limit=limit, term_language=term_language
            ).to_dict()
        )

    @router.get("/common")
    def common(a: str, b: str, relation: str | None = None, limit: Limit = 20, term_language: str = "en") -> Response:
        """The neighbours that two terms share."""
        return answer(
            graph.common_neighbours(a, b, relation=relation, limit=limit, term_language=term_language).to_dict()
        )

    @router.get("/ground")
    def ground(text: str, language: str = "en") -> Response:
        """The concepts that a text mentions, with their spans."""
        return answer(graph.ground(text, language).to_dict())

    @router.post("/subgraph")
    def subgraph(body: DialogRequest) -> Response:
        """The subgraph of each round of a dialog."""
        return answer({"rounds": graph.subgraph(body.dialog(), **body.options())})

    @router.post("/explain")
    def explain(body: DialogRequest) -> Response:
        """As /api/subgraph, with the words behind each seed, and the edges that were cut and why."""
        return answer(graph.explain(body.dialog(), **body.options()))

    return router

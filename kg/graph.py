"""The graph as users hold it. Methods import what they need when called, so that a query starts at once."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from kg import state as states
from kg.common.files import PathLike, home_folder, new_file
from kg.dialogs import Dialog
from kg.errors import InputError, ServerError, optional
from kg.query.queries import Queries
from kg.server.database import Database
from kg.server.endpoint import Endpoint
from kg.server.managed import ManagedServer
from kg.state import State

if TYPE_CHECKING:
    from filelock import BaseFileLock

    from kg.embeddings.files import EmbeddingFolder
    from kg.query.results import Result
    from kg.subgraphs.ground import Grounder, Grounding
    from kg.subgraphs.rounds import Round
    from kg.subgraphs.service import Subgraphs


def connect(home: PathLike | None = None) -> "Graph":
    """The graph on the server that `NEO4J_URI` names, else on our own. Nothing starts until it is needed."""
    return Graph(home, Endpoint.from_environment())


class Graph(Queries):
    """A knowledge graph in Neo4j, with its local files under `home`. Safe across threads, fork and spawn."""

    def __init__(self, home: PathLike | None = None, endpoint: Endpoint | None = None) -> None:
        self.home = home_folder(home)
        self._endpoint = endpoint
        own = ManagedServer(self.home)
        self.server = None if endpoint else own
        self.db = Database(lambda: endpoint) if endpoint else Database(own.endpoint, lambda: own.stop(cleanly=False))
        self._grounders: dict[tuple[str, str], Grounder] = {}
        self._seen: tuple[str, State] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self.home, self._endpoint)

    def status(self) -> dict[str, Any]:
        """Whether the server runs. This never starts it."""
        if self.server:
            return self.server.status()
        try:
            self.db.read("RETURN 1")
            found = {"state": "running"}
        except ServerError as error:
            found = {"state": "unreachable", "error": str(error)}
        return found | {"managed": False, "uri": self.db.endpoint.uri}

    def load(
        self, file: PathLike | None = None, languages: str | Sequence[str] = "en", *, add: bool = False
    ) -> dict[str, Any]:
        """Replace the graph with a ConceptNet dump or a table of triples, or `add` one to it.

        With no file, ConceptNet 5.7 is downloaded.
        """
        from kg.load.loader import load

        return load(self, file, [languages] if isinstance(languages, str) else languages, add)

    def write_lock(self) -> "BaseFileLock":
        """Held while this machine changes the graph. A thread may take it again."""
        from filelock import FileLock

        self.home.mkdir(parents=True, exist_ok=True)
        return FileLock(self.home / "graph.lock", is_singleton=True)

    def state(self, bookmark: str | None = None) -> State:
        """What is loaded, after bringing ids, the merged view and scores up to date with any write.

        The bookmark of a query that has just run saves asking the server whether anything was written.
        """
        if (seen := self._seen) and seen[0] == (bookmark or self.db.run("RETURN 1", {})[1]):
            return seen[1]
        node, bookmark = states.read_node(self.db)
        state = states.parse(node)
        if self.is_checked(state, bookmark):
            self._seen = bookmark, state
            return state
        from kg.view.sync import synchronise

        return synchronise(self)

    def is_checked(self, state: State, bookmark: str) -> bool:
        with suppress(FileNotFoundError):
            return (self.home / "checked").read_text() == f"{state.facts.revision} {bookmark}"
        return False

    def mark_checked(self, state: State, bookmark: str) -> None:
        with new_file(self.home / "checked") as draft:
            draft.write_text(f"{state.facts.revision} {bookmark}")

    def info(self) -> dict[str, Any]:
        state = self.state()
        facts = state.facts
        return {
            "concepts": facts.concepts,
            "edges": sum(facts.counts.values()),
            "merged_edges": facts.merged_edges,
            "embedding": state.embedding,
            "source": state.source,
            "fingerprint": state.fingerprint,
            "revision": facts.revision,
            "languages": facts.languages,
            "relations": {
                f"/r/{kind}": facts.counts[kind] for kind in sorted(facts.counts, key=lambda k: -facts.counts[k])
            },
        }

    @property
    def embeddings(self) -> "EmbeddingFolder":
        from kg.embeddings.files import EmbeddingFolder

        return EmbeddingFolder(self.home)

    def use_embedding(self, name: str) -> dict[str, Any]:
        """Make an embedding the one that prunes subgraphs. The change is atomic."""
        from kg.embeddings.deploy import use

        scoring = use(self, name)
        return {"embedding": scoring.embedding, "threshold": scoring.threshold}

    def index_embedding(self, name: str | None = None) -> dict[str, Any]:
        """Build Neo4j's vector index, which `related` then uses."""
        from kg.embeddings.deploy import build_index

        return {"index": build_index(self, name or self.default_embedding())}

    def default_embedding(self) -> str:
        if not (embedding := states.parse(states.read_node(self.db)[0]).embedding):
            raise InputError("this graph has no embedding yet; run `kg embed train`")
        return embedding

    def related(
        self, term: str, *, vectors: str | None = None, limit: int = 20, language: str | None = None
    ) -> "Result":
        """The nearest terms by cosine, under the active embedding, another, or a table of the feature store."""
        from kg.query.related import related

        return related(self, [(term, 1.0)], vectors, limit, language)

    def relatedness(self, a: str, b: str, *, vectors: str | None = None) -> float:
        """The cosine of two terms' vectors."""
        from kg.query.related import relatedness

        return relatedness(self, [(a, 1.0)], b, vectors)

    def export(self, file: PathLike, **filters: Any) -> dict[str, Any]:
        """Write the facts that pass `relation`, `language`, `min_weight` and `source` as a table that `load` reads."""
        from kg.query.export import export

        return export(self, file, **filters)

    def to_py2neo(self) -> Any:
        """A `py2neo.Graph` on the same server. It needs the `py2neo` extra."""
        endpoint = self.db.endpoint
        return optional("py2neo").Graph(
            endpoint.uri, auth=(endpoint.username, endpoint.password), name=endpoint.database
        )

    def grounder(self, revision: str, language: str) -> "Grounder":
        from kg.subgraphs.ground import Grounder

        if (grounder := self._grounders.get((revision, language))) is None:
            grounder = Grounder(self.db, language)
            self._grounders = {(revision, language): grounder}
        return grounder

    def ground(self, text: str, language: str = "en") -> "Grounding":
        """The concepts that a text mentions, in order."""
        facts = self.state().facts
        facts.require_language(language)
        return self.grounder(facts.revision, language).explain(text)

    def subgraph(self, dialog: Dialog, **options: Any) -> list["Round"]:
        """The subgraph of each round, from the graph as it is now. `SubgraphOptions` lists the options."""
        return next(self.pin(**options).rounds([dialog]))

    def explain(self, dialog: Dialog, **options: Any) -> dict[str, Any]:
        """As `subgraph`, with the words behind each seed, and the edges that were cut and why."""
        from kg.subgraphs.explain import explain

        return explain(self, dialog, options)

    def pin(self, **options: Any) -> "Subgraphs":
        """Subgraphs of the present revision, embedding and options, which later changes never alter."""
        from kg.subgraphs.live import live_source

        return live_source(self, options).subgraphs()

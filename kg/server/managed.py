"""The Neo4j that the product runs for itself under `KG_HOME`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kg.common.files import new_file
from kg.common.progress import note
from kg.errors import ServerError
from kg.server.endpoint import Endpoint
from kg.server.store import Store

if TYPE_CHECKING:
    from filelock import BaseFileLock


class ManagedServer:
    """The file `current` names the store in use. A load builds another beside it and rewrites that file."""

    def __init__(self, home: Path) -> None:
        self.folder = home / "neo4j"

    def _lock(self, name: str) -> "BaseFileLock":
        from filelock import FileLock

        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return FileLock(self.folder / f"{name}.lock")

    def current(self) -> Store | None:
        with suppress(FileNotFoundError):
            return Store(self.folder / (self.folder / "current").read_text())
        return None

    def _switch_to(self, store: Store) -> None:
        with new_file(self.folder / "current") as draft:
            draft.write_text(store.folder.name)

    def endpoint(self) -> Endpoint:
        """The address of the server, started if need be. Where nothing was ever loaded, nothing is started."""
        if self.current() is None:
            raise ServerError(f"no graph is loaded in {self.folder.parent}; run `kg load`")
        return self.start()

    def start(self) -> Endpoint:
        """Processes that call this at once share one server."""
        if (store := self.current()) and (endpoint := store.running()):
            return endpoint
        with self._lock("server"):
            if (store := self.current()) is None:
                store = Store.create(self.folder)
                store.set_password()
                self._switch_to(store)
            if endpoint := store.running():
                return endpoint
            note("starting Neo4j; `kg server stop` stops it")
            self._sweep_unless_loading()
            return store.start()

    def stop(self, *, cleanly: bool = True) -> None:
        with self._lock("server"):
            if store := self.current():
                store.stop(cleanly=cleanly)
            self._sweep_unless_loading()

    def status(self) -> dict[str, Any]:
        if (store := self.current()) and (endpoint := store.running()):
            login = {"username": endpoint.username, "password_file": str(store.password_file)}
            return {"state": "running", "managed": True, "uri": endpoint.uri, **login}
        return {"state": "stopped", "managed": True}

    @contextmanager
    def replacement(self) -> Iterator[Store]:
        """An empty store to fill and start. It becomes the current one only if the block succeeds."""
        with self._lock("load"):
            try:
                with self._lock("server"):
                    self._sweep()
                store = Store.create(self.folder)
                yield store
                with self._lock("server"):
                    self._switch_to(store)
            finally:
                with self._lock("server"):
                    self._sweep()

    def _sweep_unless_loading(self) -> None:
        with suppress(TimeoutError), self._lock("load").acquire(blocking=False):
            self._sweep()

    def _sweep(self) -> None:
        """Remove every store but the current one: the previous graph, and what interrupted loads left."""
        current = self.current()
        for folder in self.folder.glob("store-*"):
            if current is None or folder != current.folder:
                Store(folder).remove()

"""One Neo4j home folder and the Java processes that work on it."""

import os
import secrets
import shlex
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from kg.errors import ServerError
from kg.server.endpoint import Endpoint

START_SECONDS = 600  # Recovery after a crash can take minutes.
SETTINGS = """\
dbms.usage_report.enabled=false
client.allow_telemetry=false
server.bolt.telemetry.enabled=false
server.default_listen_address=127.0.0.1
server.http.enabled=false
dbms.security.allow_csv_import_from_file_urls=false
internal.dbms.cypher_ip_blocklist=0.0.0.0/0,::/0
db.tx_log.preallocate=false
db.tx_log.rotation.retention_policy=keep_none
internal.dbms.bolt.netty_server_shutdown_quiet_period=0
"""


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.password_file = folder / "password"
        self._running_file = folder / "running"
        # On the command line of every process that works here, so that one can be found without any record of it.
        # It is the whole path, or a copy of KG_HOME would take the original's server for its own.
        self._mark = f"-Dconceptdialog.store={folder}"

    @classmethod
    def create(cls, parent: Path) -> "Store":
        store = cls(parent / f"store-{secrets.token_hex(6)}")
        store.folder.mkdir(mode=0o700)
        store.password_file.touch(mode=0o600)
        store.password_file.write_text(secrets.token_hex(16))
        store._configure(0)
        return store

    def _configure(self, port: int) -> None:
        (self.folder / "conf").mkdir(exist_ok=True)
        (self.folder / "conf" / "neo4j.conf").write_text(
            f"{SETTINGS}server.bolt.listen_address=127.0.0.1:{port}\n"
            f"server.memory.pagecache.size={os.environ.get('KG_PAGE_CACHE', '1500m')}\n"
        )

    def _java(self, log: str, *arguments: str, quick: bool = False, daemon: bool = False) -> subprocess.Popen[bytes]:
        from kg.server.jars import class_path
        from kg.server.java import find_java

        command = [
            find_java(),
            self._mark,
            f"-Xmx{os.environ.get('KG_HEAP', '1500m')}",
            "-XX:+UseParallelGC",
            "-XX:+ExitOnOutOfMemoryError",
            "-Dfile.encoding=UTF-8",
            *(["-XX:TieredStopAtLevel=1"] if quick else []),
            *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in ("java.nio", "java.io", "sun.nio.ch")),
            *shlex.split(os.environ.get("KG_JAVA_OPTIONS", "")),
            *arguments,
        ]
        environment = {key: value for key, value in os.environ.items() if not key.startswith("NEO4J_")} | {
            "CLASSPATH": os.pathsep.join(map(str, class_path())),
            "NEO4J_HOME": str(self.folder),
            "LC_ALL": "C.UTF-8",  # Under another locale an accent in a path stops Java.
        }
        with (self.folder / log).open("wb") as output:
            return subprocess.Popen(
                command,
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=daemon,
            )

    def _failure(self, what: str, log: str) -> ServerError:
        files = [file for file in (self.folder / "logs" / "neo4j.log", self.folder / log) if file.exists()]
        lines = [line for file in files for line in file.read_text(errors="replace").splitlines()]
        said = "\n".join([line for line in lines if line.strip() and not line.startswith("\t")][-8:])
        return ServerError(f"{what}:\n{said or 'it printed nothing; is another machine using this KG_HOME?'}")

    def admin(self, *arguments: str, quick: bool = False) -> None:
        """Run neo4j-admin. `quick` suits a short job: Java starts sooner and runs slower."""
        log = f"{arguments[0]}.log"
        process = self._java(log, "org.neo4j.cli.AdminTool", *arguments, quick=quick)
        try:
            while process.poll() is None:
                self._require_room()
                time.sleep(0.05)
            if process.returncode:
                raise self._failure(f"neo4j-admin {' '.join(arguments[:2])} failed", log)
        finally:
            process.kill()

    def set_password(self) -> None:
        """This counts only before the first start. Passing a file keeps the password out of the process list."""
        self.admin("dbms", "set-initial-password", f"@{self.password_file.name}", quick=True)

    def running(self) -> Endpoint | None:
        """The server's address if it is up and ready."""
        with suppress(FileNotFoundError, ValueError, psutil.Error):
            pid, port = map(int, self._running_file.read_text().split())
            if self._mark in psutil.Process(pid).cmdline():
                return Endpoint(f"bolt://127.0.0.1:{port}", "neo4j", self.password_file.read_text(), "neo4j")
        return None

    def _disk_is_full(self) -> bool:
        """Neo4j would then try to write for ever, whether it is importing, starting or stopping."""
        return shutil.disk_usage(self.folder).free < 1 << 20

    def _require_room(self) -> None:
        if self._disk_is_full():
            raise ServerError(f"the disk of {self.folder} is full; free some room for Neo4j")

    def start(self) -> Endpoint:
        self.stop()  # A start that was interrupted may have left a process that holds the store.
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self._configure(port)
        (self.folder / "logs" / "neo4j.log").unlink(missing_ok=True)
        folders = f"--home-dir={self.folder}", f"--config-dir={self.folder / 'conf'}"
        process = self._java("server.log", "org.neo4j.server.CommunityEntryPoint", *folders, daemon=True)
        try:
            self._read_ahead()
            deadline = time.monotonic() + START_SECONDS
            while not _listens(port):  # Neo4j opens its port last.
                self._require_room()
                if process.poll() is not None or time.monotonic() > deadline:
                    raise self._failure(f"Neo4j did not start in {self.folder}", "server.log")
                time.sleep(0.05)
        except BaseException:
            process.kill()
            raise
        self._running_file.write_text(f"{process.pid} {port}")
        process.returncode = 0  # The server outlives this object, which would otherwise warn of it.
        if (endpoint := self.running()) is None:
            raise self._failure("Neo4j stopped as soon as it had started", "server.log")
        return endpoint

    def _read_ahead(self) -> None:
        """Neo4j Community starts with an empty page cache, and its first queries would fetch a page at a time."""
        for file in self.folder.glob("data/databases/neo4j/neostore.*store.db*"):
            if hasattr(os, "posix_fadvise") and file.stat().st_size < psutil.virtual_memory().available / 4:
                with file.open("rb") as opened:
                    for start in range(0, file.stat().st_size, 1 << 20):  # Linux cuts a longer request short.
                        os.posix_fadvise(opened.fileno(), start, 1 << 20, os.POSIX_FADV_WILLNEED)

    def stop(self, *, cleanly: bool = True) -> None:
        self._running_file.unlink(missing_ok=True)
        for process in psutil.process_iter(["cmdline"]):
            if self._mark in (process.info["cmdline"] or ()):
                with suppress(psutil.NoSuchProcess):
                    deadline = time.monotonic() + (120 if cleanly else 0)
                    process.terminate()
                    # A server that another live process started stays a zombie, for which `wait` would never return.
                    while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                        if time.monotonic() >= deadline or self._disk_is_full():
                            process.kill()
                        time.sleep(0.02)

    def remove(self) -> None:
        self.stop(cleanly=False)
        shutil.rmtree(self.folder, ignore_errors=True)

"""Our own server, through the real command in real processes."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest

import kg
from kg.errors import ServerError
from kg.server import jars
from kg.server.endpoint import Endpoint
from kg.server.java import find_java
from tests.support import FACTS, kg_command, write_dump


def start_kg(home, *arguments):
    command = [sys.executable, "-m", "kg", *map(str, arguments), "--json"]
    return subprocess.Popen(command, env=os.environ | {"KG_HOME": str(home)}, stdout=subprocess.PIPE)


def answer(process):
    out = process.communicate(timeout=300)[0]
    assert process.returncode == 0
    return json.loads(out)


def javas(home):
    marks = {f"-Dconceptdialog.store={folder}" for folder in home.glob("neo4j/store-*")}
    return [each for each in psutil.process_iter(["cmdline"]) if marks & set(each.info["cmdline"] or ())]


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    graph = kg.Graph(folder / "my hôme")
    assert graph.status()["state"] == "stopped"
    with pytest.raises(ServerError, match="run `kg load`"):
        graph.info()
    awkward = ['say_"hi"', "back\\", "a,b", "😀", "=1+1"]
    facts = [*FACTS, *((name, "RelatedTo", "odd") for name in awkward)]
    try:
        loaded = answer(start_kg(graph.home, "load", write_dump(folder / "dump.csv", facts)))
        assert loaded["edges"] == len(facts) - 1
        assert {edge.start for edge in graph.edges("odd")} == {f"/c/en/{name}" for name in awkward}
        yield graph
    finally:
        graph.server.stop()


def test_it_is_private(own):
    (process,) = javas(own.home)
    listening = [each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"]
    assert listening in (["127.0.0.1"], ["::ffff:127.0.0.1"])
    store = own.server.current()
    assert stat.S_IMODE(store.password_file.stat().st_mode) == 0o600
    password = store.password_file.read_text()
    assert password not in " ".join([*process.cmdline(), repr(own.db.endpoint), json.dumps(own.status())])
    assert not any(password in log.read_text() for log in store.folder.rglob("*.log"))
    setting = own.cypher("SHOW SETTINGS 'dbms.usage_report.enabled' YIELD value")[0]
    assert setting == {"value": "false"}
    with pytest.raises(ServerError, match="refused the login"):
        kg.Graph(own.home, Endpoint(own.db.endpoint.uri, password="wrong")).info()


def test_a_login_in_the_address_is_refused_and_not_printed(monkeypatch):
    monkeypatch.setenv("NEO4J_URI", "bolt://neo4j:secret@127.0.0.1:1")
    said = kg_command("server", "status", fails=True)
    assert "NEO4J_PASSWORD" in said
    assert "secret" not in said


def test_a_copy_of_the_home_does_not_use_the_originals_server(own, tmp_path):
    shutil.copytree(own.home, tmp_path / "copy")
    copy = kg.Graph(tmp_path / "copy")
    copy.server.stop()
    assert (copy.status()["state"], own.status()["state"]) == ("stopped", "running")


def test_two_processes_starting_at_once_share_one_server(own):
    assert answer(start_kg(own.home, "server", "stop"))["state"] == "stopped"
    assert not javas(own.home)
    first, second = map(answer, [start_kg(own.home, "server", "start") for _ in range(2)])
    assert first == second == answer(start_kg(own.home, "server", "status"))
    assert len(javas(own.home)) == 1
    assert own.edges("dog").total == 9  # A client from before the restart finds the new port.


def test_a_killed_load_leaves_the_graph_and_the_next_load_tidies_up(own, tmp_path):
    before, dump = own.info(), write_dump(tmp_path / "new.csv", [("a", "IsA", "b")])
    loading = start_kg(own.home, "load", dump)
    while len(list(own.home.glob("neo4j/store-*/server.log"))) < 2:
        assert loading.poll() is None
        time.sleep(0.05)
    time.sleep(0.5)
    loading.send_signal(signal.SIGKILL)
    loading.communicate()
    assert own.info() == before
    left = javas(own.home)

    (tmp_path / "new.csv").write_text(dump.read_text().replace('"weight"', '"surfaceText": "two\\nlines", "weight"'))
    assert answer(start_kg(own.home, "load", dump)) == {"concepts": 2, "edges": 1, "skipped": {}}
    assert own.edges("a")[0].surface_text == "two\nlines"
    assert len(javas(own.home)) == len(list(own.home.glob("neo4j/store-*"))) == 1
    assert not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in left)


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process")
def test_a_server_that_could_not_write_is_started_again(own):
    before = own.info()
    (process,) = javas(own.home)
    process.rlimit(psutil.RLIMIT_FSIZE, (1, 1))
    with pytest.raises(ServerError, match="is its disk full"):
        own.cypher("CREATE (:Lost)", write=True)
    assert kg.connect(own.home).info() == before
    assert not own.cypher("MATCH (n:Lost) RETURN n")


def test_a_full_disk_stops_a_start_and_an_import_at_once(own, monkeypatch):
    own.server.stop()
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        with pytest.raises(ServerError, match="is full"):
            own.server.start()
        with pytest.raises(ServerError, match="is full"), own.server.replacement() as store:
            store.admin("database", "import", "full", "neo4j")
    assert own.info()["edges"]


def test_a_load_keeps_other_data_in_our_own_server(own, tmp_path):
    own.cypher("CREATE (:Note {text: 'mine'})", write=True)
    own.load(write_dump(tmp_path / "dump.csv"))
    assert own.cypher("MATCH (n:Note) RETURN n.text AS text").rows == [{"text": "mine"}]


def test_a_query_loads_nothing_heavy(own):
    script = "import sys; from kg.cli.main import main\ntry: main()\n"
    script += "finally: print({'torch', 'numpy', 'polars'} & set(sys.modules))"
    done = subprocess.run(
        [sys.executable, "-c", script, "edges", "dog"],
        env=os.environ | {"KG_HOME": str(own.home)},
        capture_output=True,
        text=True,
    )
    assert done.stdout.endswith("set()\n")


@pytest.mark.parametrize(
    ("says", "message"), [(None, "none was found"), ("1.8.0_292", "is Java 8"), ("11.0.2", "is Java 11")]
)
def test_missing_or_old_java_gets_the_command_that_fixes_it(tmp_path, monkeypatch, says, message):
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    if says:
        (tmp_path / "java").write_text(f"#!/bin/sh\necho 'openjdk version \"{says}\"' >&2\n")
        (tmp_path / "java").chmod(0o755)
    with pytest.raises(ServerError, match=f"(?s){message}.*install"):
        find_java()


def test_a_jar_is_checked_against_its_hash(tmp_path):
    paths, listed = jars.class_path(), jars.listed()
    assert len(paths) == 213
    assert listed[0].matches(paths[0])
    (tmp_path / "cut.jar").write_bytes(paths[0].read_bytes()[:-1])
    assert not listed[0].matches(tmp_path / "cut.jar")

"""The limits in docs/reference.md, mostly in a process whose memory is capped: a refusal, within seconds."""

import json
import struct
import subprocess
import sys
import time
import zipfile
import zlib

import pytest
import requests

from kg.common import files
from kg.errors import InputError, QueryTimeout
from kg.query import ask
from kg.questions import read_questions
from tests.support import give_embedding, write_dump

CAP = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (600 << 20,) * 2); "
KG = sys.executable, "-c", CAP + "import kg.__main__ as m; m.run()"
ENDLESS = "UNWIND range(1, 100000) AS a UNWIND range(1, 100000) AS b RETURN sum(a % b) AS answer"
SECONDS = 30


@pytest.fixture(autouse=True, scope="module")
def _two_threads():
    """The cap counts each thread's stack, so it must not depend on the machine's cores."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("OMP_NUM_THREADS", "POLARS_MAX_THREADS"):
            patch.setenv(name, "2")
        yield


@pytest.fixture(scope="module")
def folder(module_graph, tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    module_graph.load(write_dump(folder / "dump.csv"))
    give_embedding(module_graph)
    with zipfile.ZipFile(folder / "line.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("line", b"[" + b" " * (80 << 20))
    rounds = [{"question": 0, "answer": 0}] * 251
    data = {"questions": ["a"], "answers": ["b"], "dialogs": [{"image_id": 1, "caption": "", "dialog": rounds}]}
    for name, text in {
        "rounds.json": json.dumps({"data": data}),
        "nested.json": '{"other": ' + "[" * 1_000_000,
        "cell.csv": f"dog,IsA,{'x' * 501}\n",
        "relations.csv": "".join(f"dog,Relation{n},cat\n" for n in range(2049)),
        "long.csv": (folder / "dump.csv").read_text() + "x" * (10 << 20),
        "question.csv": f"image,question\n1,{'x' * 2001}\n",
        "terms.txt": "dog\n" * 100_001,
    }.items():
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["edges", "x" * 501], "limit is 500"),
        (["edges", "dog", "--limit", "100001"], "to 100,000"),
        (["edges", "--terms", "terms.txt"], "to 100,000"),
        (["ground", "dog " * 5001], "limit is 20,000"),
        (["path", "dog", "cat", "--max-length", "9"], "to 8"),
        (["path", "dog", "cat", "-k", "1001"], "to 1,000"),
        (["subgraph", "--question", "dog", "--max-nodes", "1000001"], "<= 1000000"),
        (["subgraph", "rounds.json"], "to 250 rounds"),
        (["subgraph", "nested.json"], "nested.json: maximum recursion depth"),
        (["cypher", ENDLESS, "--timeout", "0.5"], "time limit"),
        (["load", "cell.csv"], "longer than 500"),
        (["load", "relations.csv"], "and 2,048"),
        (["load", "long.csv"], "more than 1,048,576 bytes"),
        (["cache", "warm", "question.csv"], "longer than 2,000"),
        (["features", "import", "line.zip", "--name", "t"], "33,554,432 characters"),
    ],
    ids=lambda each: each if isinstance(each, str) else each[0],
)
def test_commands(folder, words, message):
    done = subprocess.run([*KG, *words], cwd=folder, capture_output=True, text=True, timeout=SECONDS)
    assert done.stderr.splitlines()[-1].startswith("error: ")
    assert message in done.stderr


def test_a_text_at_the_limit_is_grounded(folder):
    done = subprocess.run([*KG, "ground", "dog " * 5000, "--json"], capture_output=True, timeout=SECONDS)
    assert len(json.loads(done.stdout)["spans"]) == 5000


def test_requests(folder):
    def status(path, **body):
        method = "POST" if body else "GET"
        return requests.request(method, site + path, json=body or None, timeout=SECONDS).status_code

    with subprocess.Popen([*KG, "serve", "--port", "0", "--json"], stdout=subprocess.PIPE) as server:
        try:
            site = json.loads(server.stdout.readline())["url"]
            assert status("/api/edges?term=dog&limit=1001") == 400
            assert status("/api/paths?start=dog&end=cat&max_length=9") == 400
            assert status("/api/subgraph", question="dog", max_nodes=201) == 400
            assert status("/api/subgraph", question="dog", turns=[["a", "b"]] * 51) == 400
            assert status("/api/subgraph", question="x" * 20_001) == 400
            assert status("/api/subgraph", question="x" * (1 << 20)) == 413
            assert status("/api/subgraph", question="dog", turns=[["a cat " * 1500] * 2] * 50) == 200
        finally:
            server.terminate()


def test_an_image_that_claims_to_be_vast(tmp_path):
    chunks = b"IHDR" + struct.pack(">IIBBBBB", 13_000, 13_000, 8, 6, 0, 0, 0), b"IDAT" + zlib.compress(bytes(1 << 20))
    framed = (struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    (tmp_path / "vast.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    with (tmp_path / "wide.png").open("wb") as file:
        file.truncate(2 << 30)
    for position, message in enumerate(["limit is 120,000,000", "larger than 200,000,000 bytes"]):
        script = CAP + f"from loaders.features.photographs import Photographs; Photographs('.').read({position})"
        done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, timeout=SECONDS)
        assert message in done.stderr.decode()


def test_our_own_queries_have_a_time_limit(module_graph, folder, monkeypatch):
    monkeypatch.setattr(ask, "TIME_LIMIT", 0.5)
    started = time.monotonic()
    with pytest.raises(QueryTimeout):
        ask.ask(module_graph.db, ENDLESS)
    assert time.monotonic() - started < SECONDS


def test_json_that_unpacks_without_end(folder, monkeypatch):
    monkeypatch.setattr(files, "MAX_JSON", 1 << 20)
    with pytest.raises(InputError, match="the limit for JSON"):
        read_questions(folder / "line.zip")

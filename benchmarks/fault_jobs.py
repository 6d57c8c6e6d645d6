"""The jobs that faults.py disturbs, in the present folder.

Each has `reset` to the old state and `run` to the new. `state` is what a reader sees, and `result` what must equal
an undisturbed run's.
"""

import hashlib
import os
import shutil
import sqlite3
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import torch

import kg
from kg.common.files import cache_folder
from kg.load.download import Download, download
from kg.server import jars
from loaders import FeatureStore
from training.dialog.train import train_dialog

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests import support

torch.set_num_threads(1)
SWITCHING = "switching"


def digest(value):
    return hashlib.sha256(value if isinstance(value, bytes) else repr(value).encode()).hexdigest()


def cut(path, share):
    os.truncate(path, int(path.stat().st_size * share))


def prepare():
    more = [(f"thing_{n}", "RelatedTo", f"thing_{n // 2}") for n in range(1, 2000)]
    support.write_dump(Path("old.csv"), support.FACTS[:-3])
    support.write_dump(Path("new.csv"), [*support.FACTS, *more])
    FeatureStore().import_files(support.write_visdial(Path(), 300)[1], "regions")
    rng = np.random.default_rng(0)
    for name, count in (("old", 3), ("new", 200)):
        lines = (support.region_line(n, rng.random((36, 4)), rng.random((36, 512))) for n in range(count))
        Path(f"{name}.tsv").write_text("".join(lines))


def subgraphs():
    return digest(list(kg.connect().pin().rounds(kg.read_dialogs("dialogs.json"))))


class Job:
    def state(self):
        return None

    def finished(self):
        return False


class LoadJob(Job):
    name, bytes = "load by bulk import", 2_000_000

    def reset(self):
        kg.connect().load("old.csv")

    def run(self):
        kg.connect().load("new.csv")

    def state(self):
        graph = kg.connect()
        return graph.info(), graph.cypher("MATCH (:Concept)-[r]->() RETURN count(r) AS n")[0]["n"]

    result = state


class StagedLoadJob(LoadJob):
    """A server that holds other data is loaded as someone else's is. Readers refuse it until a switch is finished."""

    name = "load through Cypher"

    def reset(self):
        kg.connect().db.write("MERGE (:Other)")
        super().reset()

    def state(self):
        try:
            return super().state(), len(kg.connect().cypher("MATCH (n:Other) RETURN n"))
        except kg.KgError as error:
            if "is switching graphs" not in str(error):
                raise
            return SWITCHING


class EmbeddingJob(Job):
    name = "embed use"

    def reset(self):
        graph = kg.connect()
        support.give_embedding(graph, 0)
        new = support.give_embedding(graph, 1, dim=32, use=False).info.id
        Path("embedding").write_text(new)
        graph.db.write(
            "MATCH (n) WHERE n:KgScore AND n.embedding = $id OR n:KgEmbedding AND n.id = $id DELETE n", id=new
        )
        for pattern in ("(x)", "()-[x]->()"):
            keys = graph.db.read(
                f"MATCH {pattern} UNWIND keys(x) AS k WITH k WHERE k CONTAINS $id RETURN DISTINCT k", id=new
            )
            for (key,) in keys:
                graph.db.write(f"MATCH {pattern} REMOVE x.`{key}`")

    def run(self):
        kg.connect().use_embedding(Path("embedding").read_text())

    def state(self):
        support.kg_command("cache", "clear")
        return digest(kg.connect().subgraph(kg.Dialog("a dog and cats", ["in a house or a park?"])))

    def result(self):
        key = f"vector_{kg.connect().default_embedding()}"
        return self.state(), digest(kg.connect().db.read("MATCH (c:Concept) RETURN c[$key] ORDER BY c.uri", key=key))


class CacheJob(Job):
    name, bytes = "cache warm", 200_000

    def reset(self):
        shutil.rmtree("home/cache", ignore_errors=True)

    def run(self):
        kg.connect().pin().warm(kg.read_dialogs("dialogs.json"))

    def truncate(self, share):
        with sqlite3.connect("home/cache/subgraphs.sqlite") as db:
            db.execute("UPDATE dialogs SET data = substr(data, 1, length(data) * ?) WHERE rowid % 7 = 0", [share])

    def read_and_write(self):
        dialogs, pinned = kg.read_dialogs("dialogs.json"), kg.connect().pin()
        for part in np.array_split(np.random.default_rng(os.getpid()).permutation(len(dialogs)), 10):
            pinned.arrays([dialogs[n] for n in part])
        return subgraphs()

    def result(self):
        return subgraphs()


class ImportJob(Job):
    name, bytes = "features import", 7_000_000

    def reset(self):
        FeatureStore().import_files("old.tsv", "imported", replace=True)

    def run(self):
        FeatureStore().import_files("new.tsv", "imported", replace=True)

    def state(self):
        table = FeatureStore().open("imported")
        return table.keys, digest(b"".join(each.tobytes() for each in table.columns.values()))

    result = state


class TrainingJob(Job):
    name, bytes = "training", 200_000

    def reset(self):
        for each in ("run", "home/cache"):
            shutil.rmtree(each, ignore_errors=True)

    def run(self):
        sizes = {"width": 8, "word_width": 4, "batch_size": 100, "epochs": 4, "validate_every": 0}
        train_dialog("dialogs.json", "dialogs.json", "regions", "run", preset="small", **sizes)

    def finished(self):
        return Path("run/model.safetensors").exists()

    def result(self):
        return digest(Path("run/model.safetensors").read_bytes())


class DownloadJob(Job):
    name, content = "download", bytes(range(256)) * 4000

    def reset(self):
        Path("dump.gz").unlink(missing_ok=True)

    def run(self):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(206)
                self.end_headers()
                self.wfile.write(DownloadJob.content[int(self.headers["Range"][6:-1]) :])

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            address = f"http://127.0.0.1:{server.server_port}/dump.gz"
            download(Download(address, len(self.content), digest(self.content)), Path())

    def truncate(self, share):
        cut(Path("dump.gz"), share)

    def result(self):
        return digest(Path("dump.gz").read_bytes())


class JarJob(Job):
    """On a copy of the user's jars, which Linux finds through XDG_CACHE_HOME."""

    name = "jar"

    def __init__(self):
        shutil.copytree(cache_folder(), "downloads/conceptdialog", ignore=shutil.ignore_patterns("*.gz*"))
        os.environ["XDG_CACHE_HOME"] = str(Path("downloads").resolve())

    def reset(self):
        pass

    def run(self):
        jars.class_path()

    def truncate(self, share):
        paths = jars.class_path()
        cut(paths[int(share * len(paths))], share)

    def result(self):
        return digest([digest(each.read_bytes()) for each in sorted(Path("downloads").rglob("*.jar"))])

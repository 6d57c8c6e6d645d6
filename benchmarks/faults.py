"""Kills, full disks and damaged files at random points, on a small model-written graph and a server of its own.

After each fault the old state or the new must be whole, a rerun must finish and equal an undisturbed run, no draft
may be left, and only the one server may be running. A disk is filled by capping the size of the process's files.
Jobs run in forks of this process, which itself does no work that starts threads.
"""

import multiprocessing
import os
import random
import resource
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
from common import arguments, report, timed
from fault_jobs import CacheJob, DownloadJob, EmbeddingJob, ImportJob, JarJob, LoadJob, TrainingJob, prepare

import kg
from kg.errors import KgError

parser = arguments(__doc__)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--share", type=float, default=1.0, help="of the 200 trials")
args = parser.parse_args()
rng, fork = random.Random(args.seed), multiprocessing.get_context("fork")


def start(action, file_size=None):
    """A process, and the end of a pipe on which it sends what it returned or raised."""
    receiver, sender = fork.Pipe(False)

    def work():
        sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115
        if file_size:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_size, file_size))
        try:
            sender.send((action(), None))
        except (KgError, OSError) as error:  # The command line prints these as one line.
            sender.send((None, f"refused: {error}"))
        except Exception as error:
            sender.send((None, f"traceback: {error!r}"))

    process = fork.Process(target=work)
    process.start()
    sender.close()
    return process, receiver


def outcome(process, receiver):
    try:
        return receiver.recv() if receiver.poll(300) else (None, "hang")
    except EOFError:
        return None, "killed"
    finally:
        process.kill()
        process.join()


def call(action):
    result, error = outcome(*start(action))
    assert error is None, error
    return result


def servers():
    return [
        each for each in psutil.process_iter(["cmdline"]) if f"store={folder}" in " ".join(each.info["cmdline"] or ())
    ]


def kill(job, seconds):
    running = start(job.run)
    time.sleep(rng.uniform(0, seconds))
    running[0].kill()
    return outcome(*running)[1]


def kill_neo4j(job, seconds):
    running = start(job.run)
    time.sleep(rng.uniform(0, seconds))
    for each in servers():
        with suppress(psutil.NoSuchProcess):
            each.kill()
    return outcome(*running)[1]


def fill_disk(job, seconds):
    return outcome(*start(job.run, int(job.bytes * rng.random()) + 1))[1]


def truncate(job, seconds):
    call(job.run)
    share = rng.random()
    call(lambda: job.truncate(share))


def eight_at_once(job, seconds):
    results = [outcome(*each) for each in [start(job.read_and_write) for _ in range(8)]]
    assert results == [(call(job.result), None)] * 8, [error for _, error in results]


TRIALS = {
    LoadJob: {kill: 3, kill_neo4j: 2},
    EmbeddingJob: {kill: 20, kill_neo4j: 2},
    CacheJob: {kill: 25, kill_neo4j: 2, fill_disk: 12, truncate: 12, eight_at_once: 3},
    ImportJob: {kill: 50, fill_disk: 25},
    TrainingJob: {kill: 14, kill_neo4j: 2, fill_disk: 8},
    DownloadJob: {truncate: 18},
    JarJob: {truncate: 2},
}


def trial(job, fault, seconds, expected):
    call(job.reset)
    old = call(job.state)
    seen = fault(job, seconds) or "went on"
    assert not seen.startswith(("traceback", "hang")), seen
    state = call(job.state)
    if not job.finished():
        call(job.run)
    assert state in (old, call(job.state)), "neither the old state nor the new"
    assert call(job.result) == expected, "the result differs"
    assert len(servers()) <= 1, "a Java process is orphaned"
    assert not (drafts := list(folder.rglob(".*.????????-*-????????"))), drafts
    return seen.partition(":")[0]


folder, failures = Path(tempfile.mkdtemp()), 0
os.environ.pop("NEO4J_URI", None)
os.environ.update(KG_HOME=str(folder / "home"), KG_JAVA_OPTIONS="-XX:TieredStopAtLevel=1", KG_PAGE_CACHE="128m")
os.chdir(folder)
try:
    call(prepare)
    for kind, faults in TRIALS.items():
        job = kind()
        for _ in range(1 if kind is LoadJob else 2):  # The first time also compiles.
            call(job.reset)
            seconds, _ = timed(call, job.run)
        expected = call(job.result)
        for fault, times in faults.items():
            seen = Counter()
            for _ in range(max(round(times * args.share), 1)):
                try:
                    seen[trial(job, fault, seconds, expected)] += 1
                except AssertionError as error:
                    failures += 1
                    seen[f"FAILED: {error}"] += 1
            report(f"{kind.name}: {fault.__name__}", trials=seen.total(), **seen)
    call(lambda: kg.connect().server.stop())
    report("in all", failures=failures, java_left_after_stop=len(servers()))
finally:
    for each in servers():
        each.kill()
    shutil.rmtree(folder, ignore_errors=True)
sys.exit(bool(failures))

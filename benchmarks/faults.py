"""Kills, full disks and damaged files at random points, on a small model-written graph and a server of its own.

After each fault the old state or the new must be whole, a rerun must finish and equal an undisturbed run, no draft
may be left, and only the one server may be running. A kill that comes after its job has ended is tried again.
The disk is filled for real under --disk, and otherwise by capping the size of the job's files.
Jobs run in forks of this process, which itself does no work that starts threads.
"""

import multiprocessing
import os
import random
import re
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
from fault_jobs import (
    SWITCHING,
    CacheJob,
    DownloadJob,
    EmbeddingJob,
    ImportJob,
    JarJob,
    LoadJob,
    StagedLoadJob,
    TrainingJob,
    prepare,
)

import kg
from kg.errors import KgError

parser = arguments(__doc__)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--share", type=float, default=1.0, help="of the 200 trials")
parser.add_argument("--disk", help="an empty file system of about 1 GB to work in and fill, such as a tmpfs")
parser.add_argument("--only", default="", help="a regular expression for the names of the jobs to try")
args = parser.parse_args()
TOO_LATE = "too late"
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
    return outcome(*running)[1] or TOO_LATE


def kill_neo4j(job, seconds):
    running = start(job.run)
    if running[1].poll(rng.uniform(0, seconds)):
        return outcome(*running)[1] or TOO_LATE
    for each in servers():
        with suppress(psutil.NoSuchProcess):
            each.kill()
    return outcome(*running)[1]


def fill_disk(job, seconds):
    room = int(job.bytes * rng.random()) + 1
    if not args.disk:
        return outcome(*start(job.run, room))[1]
    with tempfile.TemporaryFile(dir=folder) as ballast:
        os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(folder).free - room)
        return outcome(*start(job.run))[1]


def fail_neo4js_writes(job, seconds):
    """Its log has room set aside, so on a small graph a full disk never reaches it."""
    running = start(job.run)
    if running[1].poll(rng.uniform(0, seconds / 2)):
        return outcome(*running)[1] or TOO_LATE
    for each in servers():
        each.rlimit(psutil.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    seen = outcome(*running)[1]
    for each in servers():
        each.rlimit(psutil.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    return seen


def truncate(job, seconds):
    call(job.run)
    share = rng.random()
    call(lambda: job.truncate(share))


def eight_at_once(job, seconds):
    results = [outcome(*each) for each in [start(job.read_and_write) for _ in range(8)]]
    assert results == [(call(job.result), None)] * 8, [error for _, error in results]


TRIALS = {
    LoadJob: {kill: 12, kill_neo4j: 4, fill_disk: 4},
    StagedLoadJob: {kill: 20, kill_neo4j: 4, fail_neo4js_writes: 4},
    EmbeddingJob: {kill: 20, kill_neo4j: 4, fail_neo4js_writes: 4},
    CacheJob: {kill: 20, kill_neo4j: 4, fill_disk: 10, truncate: 10, eight_at_once: 3},
    ImportJob: {kill: 25, fill_disk: 15},
    TrainingJob: {kill: 14, kill_neo4j: 3, fill_disk: 8},
    DownloadJob: {truncate: 10},
    JarJob: {truncate: 2},
}


def trial(job, fault, seconds, expected):
    call(job.reset)
    old = call(job.state)
    seen = fault(job, seconds) or "went on"
    if seen == TOO_LATE:
        return trial(job, fault, 0.9 * seconds, expected)
    assert not seen.startswith(("traceback", "hang")), seen
    state = call(job.state)
    if not job.finished():
        call(job.run)
    assert state in (old, call(job.state), SWITCHING), "neither the old state nor the new"
    assert call(job.result) == expected, "the result differs"
    assert len(servers()) <= 1, "a Java process is orphaned"
    assert not (drafts := list(folder.rglob(".*.????????-*-????????"))), drafts
    return seen.partition(":")[0] + (", while switching" if state == SWITCHING else "")


folder, failures = Path(tempfile.mkdtemp(dir=args.disk)), 0
os.environ.pop("NEO4J_URI", None)
os.environ.update(KG_HOME=str(folder / "home"), KG_JAVA_OPTIONS="-XX:TieredStopAtLevel=1", KG_PAGE_CACHE="128m")
os.chdir(folder)
try:
    call(prepare)
    for kind, faults in TRIALS.items():
        if not re.search(args.only, kind.name) and kind is not LoadJob:
            continue
        job = kind()
        for _ in range(1 if kind is LoadJob else 2):  # The first time also compiles.
            call(job.reset)
            seconds, _ = timed(call, job.run)
        expected = call(job.result)
        for fault, times in faults.items() if re.search(args.only, kind.name) else ():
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

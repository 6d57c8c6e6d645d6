"""What the benchmarks share: arguments, clocks and a memory gauge. Each prints a line of JSON a measurement."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress

import psutil


def arguments(description, **positional):
    parser = argparse.ArgumentParser(description=description)
    for name, text in positional.items():
        parser.add_argument(name, help=text)
    return parser


def report(work, **figures):
    rounded = {name: float(f"{value:.4g}") if isinstance(value, float) else value for name, value in figures.items()}
    print(json.dumps({"work": work, **rounded}), flush=True)


def timed(action, *values, **options):
    started = time.perf_counter()
    result = action(*values, **options)
    return time.perf_counter() - started, result


def latencies(action, inputs):
    times = [1000 * timed(action, each)[0] for each in inputs]
    return {"median_ms": statistics.median(times), "worst_ms": max(times), "count": len(times)}


@contextmanager
def peak_memory():
    """Yields a dict whose `gb` is the most that this process and its children, Java included, have held at once."""
    peak, done, me = {"gb": 0.0}, threading.Event(), psutil.Process()

    def watch():
        while not done.wait(0.2):
            with suppress(psutil.Error):
                held = sum(each.memory_info().rss for each in (me, *me.children(recursive=True)))
                peak["gb"] = max(peak["gb"], held / 1e9)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


def command(*words, home=None):
    """The seconds and the peak memory in GB of one `kg` process, Neo4j aside."""
    environment = os.environ | ({"KG_HOME": str(home)} if home else {})
    with tempfile.TemporaryFile() as log:
        started, line = time.perf_counter(), [sys.executable, "-m", "kg", *map(str, words)]
        process = psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=log, env=environment)
        peak = 0
        while process.poll() is None:
            with suppress(psutil.Error):
                held = process.memory_info()
                peak = max(peak, held.rss - held.shared)  # Mapped files are the system's to drop.
            time.sleep(0.01)
        log.seek(0)
        if process.returncode:
            raise SystemExit(log.read().decode())
    return time.perf_counter() - started, peak / 1e9


@contextmanager
def serving(*options):
    """Yields the address of a `kg serve`."""
    line = [sys.executable, "-m", "kg", "serve", "--port", "0", "--json", *map(str, options)]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as server:
        try:
            yield json.loads(server.stdout.readline())["url"]
        finally:
            server.terminate()

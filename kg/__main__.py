"""The process behind `kg`. A short command is mostly imports, so this trims what they cost, coming and going."""

import atexit
import gc
import io
import os
import sys

_succeeded = False


def _leave() -> None:
    """The last exit handler. All that is left is to free every object, which with torch and PyG takes over a second.

    A GNN of the user's may have left a file to be flushed that way, so its commands end as Python's usually do.
    """
    if _succeeded and not any(word.startswith("--gnn") for word in sys.argv):
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(0)


def run() -> None:
    global _succeeded
    atexit.register(_leave)
    gc.set_threshold(200_000)  # Imports make many objects and little garbage.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Looking for them reads every installed package's metadata.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    from kg.cli.main import main

    try:
        main()
    except SystemExit as stop:
        _succeeded = not stop.code
        raise


if __name__ == "__main__":
    run()

"""The process behind `kg`. A query is mostly imports, so this trims what they cost before making any."""

import gc
import io
import os
import sys


def run() -> None:
    gc.set_threshold(200_000)  # Imports make many objects and little garbage.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Looking for them reads every installed package's metadata.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    from kg.cli.main import main

    try:
        main()
    finally:
        if "torch" not in sys.modules:  # Its extensions report whatever is left uncollected as a leak.
            gc.freeze()  # The interpreter need not search for cycles on its way out.


if __name__ == "__main__":
    run()

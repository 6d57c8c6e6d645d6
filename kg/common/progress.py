"""Progress and notes, always on stderr so that stdout holds results alone."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LOG_EVERY = 15  # seconds between progress lines where stderr is a log rather than a terminal


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(label: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a function that counts work done. A terminal gets a bar, a log an occasional line, a quick job nothing."""
    if sys.stderr.isatty():
        from tqdm import tqdm

        with tqdm(desc=label, total=total, delay=0.5, leave=False, unit="", unit_scale=True) as bar:
            yield bar.update
        return
    started = shown = time.monotonic()
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done, shown
        done += amount
        if done and (now := time.monotonic()) - shown > LOG_EVERY:
            shown = now
            left = f"{done / total:.0%}, {(now - started) * max(total / done - 1, 0):.0f} s left" if total else done
            note(f"{label}: {left}")

    yield advance

"""Subgraphs on demand: from the cache, and built where they are not there."""

from collections.abc import Container, Iterator, Sequence
from typing import Protocol

import msgspec
import numpy as np
import xxhash
from filelock import FileLock

from kg.common.tables import Table
from kg.common.threads import in_batches
from kg.dialogs import Dialog
from kg.subgraphs.cache import Cache
from kg.subgraphs.entry import Entry
from kg.subgraphs.expand import RoundArrays, expand
from kg.subgraphs.options import Pin
from kg.subgraphs.rounds import Round, readable

BUILD_AT_ONCE = 4096  # dialogs; they share most of their words, so one query serves them all
_BUILD_FIRST = 128


class Source(Protocol):
    """Where subgraphs that are not cached come from."""

    def build(self, dialogs: Sequence[Dialog]) -> tuple[list[Entry], dict[int, str]]:
        """Each dialog's entry, and the URIs of their concepts."""

    def uris(self, ids: Sequence[int]) -> dict[int, str]: ...

    def vectors(self) -> Table: ...

    def relation_vectors(self) -> Table: ...


def chunks(dialogs: Sequence[Dialog], size: int = BUILD_AT_ONCE) -> Iterator[Sequence[Dialog]]:
    return (dialogs[start : start + size] for start in range(0, len(dialogs), size))


class Subgraphs:
    """The subgraphs of one pin. Get it from `Graph.pin` or `open_bundle`."""

    def __init__(self, pin: Pin, cache: Cache, source: Source) -> None:
        self.pin, self.cache, self._source = pin, cache, source
        self._digest, self._inverses = pin.digest(), pin.inverses()
        self._uris: dict[int, str] = {}
        self._searched = 0

    def key(self, dialog: Dialog) -> str:
        return self._digest + xxhash.xxh3_128_hexdigest(msgspec.msgpack.encode(dialog.utterances()))

    def vectors(self) -> Table:
        """The pinned embedding's concept vectors."""
        return self._source.vectors()

    def relation_vectors(self) -> Table:
        """The pinned embedding's relation vectors, by merged name."""
        return self._source.relation_vectors()

    def missing(self, dialogs: Sequence[Dialog], *, verify: bool = True) -> dict[str, Dialog]:
        """The dialogs that are not cached, by key. With `verify`, a damaged entry counts as none."""
        found: dict[str, Dialog] = {}
        for chunk in chunks(dialogs):
            keyed = {self.key(dialog): dialog for dialog in chunk}
            present = (self.cache.get if verify else self.cache.present)(list(keyed))
            found |= {key: dialog for key, dialog in keyed.items() if key not in present}
        return found

    def _build(self, dialogs: dict[str, Dialog], keep: Container[str] = ()) -> dict[str, bytes]:
        """Cache these, and return the entries whose keys are in `keep`."""

        def build(keys: list[str]) -> dict[str, bytes]:
            entries, uris = self._source.build([dialogs[key] for key in keys])
            rows = [(key, entry.rounds, entry.to_bytes()) for key, entry in zip(keys, entries, strict=True)]
            self.cache.put(rows, self.pin.revision, uris)
            self._uris.update(uris)
            return {key: data for key, _, data in rows if key in keep}

        parts = in_batches("building subgraphs", list(dialogs), 2 * BUILD_AT_ONCE, build)
        return {key: data for part in parts for key, data in part.items()}

    def warm(self, dialogs: Sequence[Dialog]) -> dict[str, int]:
        """Build what is not cached. Nothing needs this first; it moves the cost out of a later job."""
        self._build(new := self.missing(dialogs))
        rounds = sum(len(dialog.questions) for dialog in dialogs)
        built = sum(len(dialog.questions) for dialog in dialogs if new and self.key(dialog) in new)
        return {"rounds": rounds, "built": built, "bytes": self.cache.stats()["bytes"]}

    def _next_missing(self, upcoming: Sequence[Dialog]) -> dict[str, Dialog]:
        """Each search goes on where the last one ended, so that an epoch looks through its dialogs once.

        The first takes few, so that someone who wants one batch does not wait for thousands.
        """
        start, found = self._searched % len(upcoming), dict[str, Dialog]()
        size = BUILD_AT_ONCE if self._searched else _BUILD_FIRST
        for chunk in chunks([*upcoming[start:], *upcoming[:start]], size):
            found |= self.missing(chunk, verify=False)
            self._searched += len(chunk)
            if len(found) >= size // 2:
                break
        return found

    def _entries(self, dialogs: Sequence[Dialog], upcoming: Sequence[Dialog]) -> list[Entry]:
        keys = [self.key(dialog) for dialog in dialogs]
        found = self.cache.get(keys)

        def absent() -> dict[str, Dialog]:
            return {key: dialog for key, dialog in zip(keys, dialogs, strict=True) if key not in found}

        if upcoming and absent():
            with FileLock(self.cache.path.with_name(f"{self._digest}.lock")):  # Another worker may be building these.
                found = self.cache.get(keys)
                if wanted := absent():
                    found |= self._build(wanted | self._next_missing(upcoming), wanted)
        if wanted := absent():
            found |= self._build(wanted, wanted)
        return [Entry.from_bytes(found[key]) for key in keys]

    def arrays(
        self, dialogs: Sequence[Dialog], upcoming: Sequence[Dialog] = (), *, reverse: bool = False
    ) -> RoundArrays:
        """Every round of these dialogs. If any is not cached, thousands of `upcoming` are built along with it."""
        return expand(self._entries(dialogs, upcoming), self._inverses, reverse)

    def uris(self, ids: np.ndarray) -> list[str]:
        numbers, known = ids.tolist(), self._uris
        if new := set(numbers).difference(known):
            known.update(self.cache.uris(self.pin.revision, new))
            if new := new.difference(known):  # The cache was cleared after the entry was read.
                known.update(self._source.uris(sorted(new)))
        return [known[number] for number in numbers]

    def rounds(self, dialogs: Sequence[Dialog]) -> Iterator[list[Round]]:
        """For each dialog, its rounds in readable form."""
        for chunk in chunks(dialogs):
            for dialog, entry in zip(chunk, self._entries(chunk, ()), strict=True):
                arrays = expand([entry], self._inverses, False)
                yield readable(arrays, self.uris, self.pin.relations, dialog.image_id)

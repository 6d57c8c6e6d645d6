"""A bundle: subgraphs, concept names and vectors in one folder, for machines with no Neo4j."""

from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import msgspec

from kg.common.files import PathLike, new_folder, read_manifest, require_empty, write_json
from kg.common.tables import Table
from kg.dialogs import Dialog
from kg.errors import InputError, KgError
from kg.subgraphs.cache import Cache
from kg.subgraphs.entry import Entry
from kg.subgraphs.options import Pin
from kg.subgraphs.service import BUILD_AT_ONCE, Subgraphs
from kg.terms import CREDIT

FORMAT = 1


class Manifest(msgspec.Struct):
    format: int
    pin: Pin
    credit: str = CREDIT


class Offline:
    """A source that can build nothing."""

    def __init__(self, name: str, vectors: Path) -> None:
        self._name, self._vectors = name, vectors

    def build(self, dialogs: Sequence[Dialog]) -> NoReturn:
        raise InputError(
            f"{self._name} has no subgraphs for the dialog of image {dialogs[0].image_id} ({dialogs[0].caption!r}); "
            "pass that dialog's file to `kg cache export`"
        )

    def uris(self, ids: Sequence[int]) -> NoReturn:
        raise KgError(f"{self._name} lacks the names of {len(ids)} of its concepts; it is damaged or was cleared")

    def vectors(self) -> Table:
        return Table(self._vectors)

    def relation_vectors(self) -> Table:
        if not (path := self._vectors.with_name("relations")).exists():
            raise InputError(f"{self._name} holds no relation vectors; export it again")
        return Table(path)


def open_bundle(folder: PathLike) -> Subgraphs:
    folder = Path(folder).resolve()
    pin = read_manifest(folder / "bundle.json", Manifest, FORMAT).pin
    return Subgraphs(pin, Cache(folder), Offline(f"the bundle {folder}", folder / "vectors"))


def _copy(subgraphs: Subgraphs, keys: Sequence[str], target: Cache) -> dict[str, int]:
    rounds = 0
    for start in range(0, len(keys), BUILD_AT_ONCE):
        found = subgraphs.cache.get(keys[start : start + BUILD_AT_ONCE])
        entries = {key: Entry.from_bytes(data) for key, data in found.items()}
        uris: dict[int, str] = {}
        for entry in entries.values():
            uris.update(zip(entry.concept.tolist(), subgraphs.uris(entry.concept), strict=True))
        target.put([(key, entry.rounds, found[key]) for key, entry in entries.items()], subgraphs.pin.revision, uris)
        rounds += sum(entry.rounds for entry in entries.values())
    return {"rounds": rounds, "bytes": target.stats()["bytes"]}


def export_bundle(subgraphs: Subgraphs, folder: PathLike, dialogs: Sequence[Dialog] | None = None) -> dict[str, int]:
    """Write these dialogs' subgraphs, building any that are missing; without dialogs, all that the pin has cached."""
    folder = require_empty(folder)
    built = subgraphs.warm(dialogs or [])["built"]
    keys = (
        sorted({subgraphs.key(each) for each in dialogs}) if dialogs else subgraphs.cache.keys(subgraphs.pin.digest())
    )
    if not keys:
        raise InputError("nothing is cached for these options; name the dialog files to export")
    with new_folder(folder) as draft:
        copied = _copy(subgraphs, keys, Cache(draft))
        subgraphs.vectors().copy_to(draft / "vectors")
        subgraphs.relation_vectors().copy_to(draft / "relations")
        write_json(draft / "bundle.json", Manifest(FORMAT, subgraphs.pin))
    return copied | {"built": built}


def import_bundle(folder: PathLike, cache: Cache) -> dict[str, int]:
    """Add a bundle's subgraphs to a cache, which serves them whenever the same pin is asked for."""
    bundle = open_bundle(folder)
    return _copy(bundle, bundle.cache.keys(bundle.pin.digest()), cache) | {"built": 0}

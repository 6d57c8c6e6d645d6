"""Questions to a trained run about one photograph."""

import tempfile
import threading
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import IO

from kg.common.files import PathLike
from kg.common.rendering import cell
from kg.common.tables import Table, write_table
from kg.dialogs import Dialog
from kg.errors import InputError, within
from kg.questions import MAX_TEXT
from kg.terms import name_of
from loaders.features.extract import describe
from loaders.features.extractors import Extractor, open_extractor
from loaders.features.photographs import read_photograph
from training.results import Answer
from training.trained import Trained

REMEMBERED_TURNS = 9  # VisDial's dialogs have ten rounds.


class Chat:
    """A run from `open_run`, ready for any number of photographs. Safe across threads."""

    def __init__(self, run: Trained) -> None:
        self.run, self.graphs, self.lock = run, run.graphs(), threading.Lock()

    @cached_property
    def _extractor(self) -> Extractor:
        pinned = self.run.pinned
        if not pinned.encoder:
            raise InputError(
                f"{self.run.run.folder} was trained on imported features, which cannot be made for a new photograph; "
                "give the id of an image in its table, or train on a table from `kg features extract`"
            )
        extractor = open_extractor(**pinned.encoder)
        if extractor.name != pinned.extractor:
            raise InputError(f"{pinned.encoder['encoder']} is no longer the extractor that the run was trained with")
        return extractor

    def about(self, image: PathLike | IO[bytes], caption: str | None = None) -> "Conversation":
        """`image` is a photograph, by name or as an open file, or else the id of an image in the run's table."""
        if isinstance(image, str) and not Path(image).exists():
            table = self.run.regions()
            self.run.check_regions(table, image)
            if (position := table.images([image])[0]) < 0:
                raise InputError(f"{image} is neither a file nor an image of the table {table.path.name!r}")
            return Conversation(self, table, table.keys[position], caption)
        with self.lock:
            extractor = self._extractor
            photograph = read_photograph(
                image, str(image) if isinstance(image, str | Path) else "the file", extractor.size
            )
            (columns,) = extractor(extractor.pixels(photograph)[None])
        scratch = tempfile.TemporaryDirectory()
        with write_table(Path(scratch.name, "regions"), "regions", "the chat") as writer:
            describe(writer, extractor)
            writer.append_group("photograph", **columns)
        return Conversation(self, Table(Path(scratch.name, "regions")), "photograph", caption, scratch)


class Conversation:
    """A dialog run remembers the turns so far. Its caption, unless one is given, is made of the regions' labels."""

    def __init__(self, chat: Chat, regions: Table, key: str, caption: str | None, scratch: object = None) -> None:
        self._chat, self._regions, self._key, self._scratch = chat, regions, key, scratch
        if caption is None:
            labels = Counter(filter(None, regions.labels(regions.index[key]) if regions.info.labels else ()))
            caption = " and ".join(f"a {name}" for name, _ in labels.most_common(4))
        within("the length of a caption", len(caption), 0, MAX_TEXT)
        self.caption = caption
        self.turns: list[tuple[str, str]] = []

    def ask(self, question: str) -> Answer:
        within("the length of a question", len(question.strip()), 1, MAX_TEXT)
        with self._chat.lock:
            turns = self.turns[-REMEMBERED_TURNS:]
            dialog = Dialog(self.caption, [*(q for q, _ in turns), question], [a for _, a in turns], self._key)
            answer = self._chat.run.ask(self._regions, dialog, self._chat.graphs)
            self.turns = [*turns, (question, answer.answer)]
        return answer


def described(answer: Answer) -> str:
    """For a terminal."""
    parts = {
        "regions": [f"{each.name()} {each.weight:.0%}" for each in answer.regions[:3]],
        "facts": [f"{name_of(each.start)} {each.relation} {name_of(each.end)}" for each in answer.facts],
    }
    return "\n".join([cell(answer.answer), *(f"  {k}: {cell('; '.join(v))}" for k, v in parts.items() if v)])

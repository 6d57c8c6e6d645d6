"""The words that a data file uses."""

from collections.abc import Iterable
from pathlib import Path

from kg.common.files import Files, holds_json, listed, read_lines
from kg.errors import InputError
from kg.questions import read_texts
from loaders.vocabulary import tokenize


def _texts(path: Path) -> Iterable[str]:
    if holds_json(path):
        return (text for each in read_texts(path) for text in (each.caption, *each.questions, *each.answers))
    return (line for _, line in read_lines(path))


def words_of(files: Files) -> list[str]:
    words: set[str] = set()
    for path in listed(files):
        if not (found := {word for text in set(_texts(path)) for word in tokenize(text)}):
            raise InputError(f"{path} holds no words: expected dialogs, questions or plain text")
        words |= found
    return sorted(words)

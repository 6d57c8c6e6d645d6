"""The text of dialogs, and the reader of VisDial's files."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from kg.common.files import PathLike, read_json
from kg.errors import InputError

MAX_ROUNDS = 250


@dataclass(frozen=True)
class Dialog:
    """A caption and its rounds. The last question needs no answer."""

    caption: str
    questions: Sequence[str]
    answers: Sequence[str] = ()
    image_id: int | str | None = None

    def __post_init__(self) -> None:
        rounds = len(self.questions)
        if isinstance(self.questions, str) or isinstance(self.answers, str):
            raise InputError("a dialog's questions and answers are lists of strings")
        if not 1 <= rounds <= MAX_ROUNDS:
            raise InputError(f"a dialog has from 1 to {MAX_ROUNDS} rounds, not {rounds}")
        if len(self.answers) not in (rounds - 1, rounds):
            raise InputError(f"{rounds} questions need {rounds - 1} or {rounds} answers, not {len(self.answers)}")

    def utterances(self) -> list[str]:
        """All that the last round may see, in order. Round t, from 1, sees the first 2t.

        >>> Dialog("a cat", ["asleep?", "where?"], ["yes", "on a mat"]).utterances()
        ['a cat', 'asleep?', 'yes', 'where?']
        """
        text = [self.caption] * (2 * len(self.questions))
        text[1::2] = self.questions
        text[2::2] = self.answers[: len(self.questions) - 1]
        return text


class RoundRecord(msgspec.Struct, gc=False):
    question: int
    answer: int | None = None
    gt_index: int | None = None
    # Left as JSON until needed: as Python integers the options of VisDial's train file would take 4 GB.
    answer_options: msgspec.Raw = msgspec.Raw(b"[]")


class DialogRecord(msgspec.Struct, gc=False):
    image_id: int | str
    caption: str
    dialog: list[RoundRecord]


class VisDialFile(msgspec.Struct):
    """The `data` of a VisDial v1.0 file: rounds point into the lists of questions and answers."""

    questions: list[str]
    answers: list[str]
    dialogs: list[DialogRecord]

    def text(self, record: DialogRecord) -> Dialog:
        questions, answers = [], []
        for number, turn in enumerate(record.dialog, 1):
            if not 0 <= turn.question < len(self.questions):
                raise InputError(f"round {number}: question {turn.question} is out of range")
            questions.append(self.questions[turn.question])
            if turn.answer is None:
                if number < len(record.dialog):
                    raise InputError(f"round {number} has no answer, and only the last round may lack one")
            elif 0 <= turn.answer < len(self.answers):
                answers.append(self.answers[turn.answer])
            else:
                raise InputError(f"round {number}: answer {turn.answer} is out of range")
        return Dialog(record.caption, questions, answers, record.image_id)


class _Envelope(msgspec.Struct):
    data: VisDialFile


def place(path: PathLike, position: int, image_id: object) -> str:
    """How messages point at a dialog."""
    return f"{path}, dialog {position + 1} (image {image_id})"


def read_visdial(path: PathLike) -> tuple[VisDialFile, list[Dialog]]:
    """A VisDial file as it is written, and the text of its dialogs."""
    file = read_json(path, _Envelope).data
    return file, dialogs_of(path, file)


def dialogs_of(path: PathLike, file: VisDialFile) -> list[Dialog]:
    if not file.dialogs:
        raise InputError(f"{path} holds no dialogs")
    dialogs = []
    for position, record in enumerate(file.dialogs):
        try:
            dialogs.append(file.text(record))
        except InputError as error:
            raise InputError(f"{place(path, position, record.image_id)}: {error}") from None
    return dialogs


def read_dialogs(path: PathLike) -> list[Dialog]:
    """The dialogs of a VisDial v1.0 file: plain, gzipped or zipped."""
    return read_visdial(path)[1]

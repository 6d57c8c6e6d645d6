"""Reads questions: the JSON files of VQA v2 and OK-VQA, or a user's table of image, question and answer."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

import msgspec

from kg.common.files import Files, PathLike, holds_json, listed, read_json
from kg.common.image_ids import image_key
from kg.common.progress import note
from kg.common.rows import find_header, read_rows
from kg.dialogs import Dialog, VisDialFile, dialogs_of
from kg.errors import InputError

MAX_TEXT = 2000  # characters of a question or an answer
_NAMES = {
    "image": ("image", "imageid", "img", "file", "filename", "path", "imagepath", "imagefile", "imagename", "photo"),
    "question": ("question", "q", "query"),
    "answer": ("answer", "answers", "a", "label"),
    "id": ("questionid", "qid", "id"),
    "type": ("answertype", "type"),
}


class Question(msgspec.Struct, gc=False):
    question_id: int | str
    image_id: int | str
    question: str
    answers: Sequence[str] = ()
    kind: str | None = None  # the answer's type, where the file gives one
    place: str = ""

    def dialog(self) -> Dialog:
        """The dialog of one round whose subgraph is this question's."""
        return Dialog("", [self.question], (), self.image_id)


class _Said(msgspec.Struct, gc=False):
    answer: str | int | float


class _Annotation(msgspec.Struct, gc=False):
    question_id: int | str
    answers: list[_Said]
    image_id: int | str | None = None
    answer_type: str | None = None


class _Asked(msgspec.Struct, gc=False):
    question_id: int | str
    image_id: int | str
    question: str


class _File(msgspec.Struct):
    questions: list[_Asked] | None = None
    annotations: list[_Annotation] | None = None


class _AnyFile(_File):
    data: VisDialFile | None = None


def read_questions(files: Files) -> list[Question]:
    """The questions of all the files, with the answers of any annotations among them, joined by id."""
    return _joined([(path, read_json(path, _File) if holds_json(path) else None) for path in listed(files)])


def _joined(files: Sequence[tuple[Path, _File | None]]) -> list[Question]:
    """A file that is not JSON comes with None, and is read as a table."""
    questions: dict[str, Question] = {}
    annotations: list[tuple[Path, _Annotation]] = []
    for path, file in files:
        if file is None:
            found = _read_table(path, len(questions))
        elif file.questions is None and file.annotations is None:
            raise InputError(f"{path} holds neither `questions` nor `annotations`, as VQA's files do")
        else:
            found = [
                Question(each.question_id, each.image_id, each.question, place=f"{path}, question {each.question_id}")
                for each in file.questions or ()
            ]
            annotations += [(path, each) for each in file.annotations or ()]
        for question in found:
            _check_length([question.question, *question.answers], question.place)
            if questions.setdefault(str(question.question_id), question) is not question:
                raise InputError(f"{question.place}: an earlier question has the id {question.question_id} too")
    if not questions:
        raise InputError(f"{', '.join(str(path) for path, _ in files)}: there are no questions")
    for path, each in annotations:
        asked = questions.get(str(each.question_id))
        if asked is None or (each.image_id is not None and image_key(each.image_id) != image_key(asked.image_id)):
            raise InputError(
                f"{path} annotates question {each.question_id} of image {each.image_id}, which is not among the "
                "questions; are the files of one split?"
            )
        asked.answers, asked.kind = [str(said.answer) for said in each.answers], each.answer_type
        _check_length(asked.answers, f"{path}, question {each.question_id}")
    return list(questions.values())


def _check_length(texts: Sequence[str], place: str) -> None:
    if max(map(len, texts), default=0) > MAX_TEXT:
        raise InputError(f"{place}: the text is longer than {MAX_TEXT:,} characters, the limit")


def _read_table(path: Path, before: int) -> list[Question]:
    rows = read_rows(path, least=2)
    top = list(islice(rows, 10))
    if not (header := find_header(top, _NAMES, needed=2)):
        raise InputError(f"{path} needs a row that names its columns: image, question and, for training, answer")
    at, names, columns = header
    if at:
        note(f"{path}: read the lines before line {top[at][0]} as a title")
    stems = [name.rstrip("0123456789") for name in names]
    answer = next((name for name in _NAMES["answer"] if name in stems), None)
    answers = [n for n, stem in enumerate(stems) if stem == answer]
    if twice := [name for name, n in Counter(names).items() if n > 1 and name in _NAMES["image"] + _NAMES["question"]]:
        raise InputError(f"{path}, line {top[at][0]}: two columns are named {twice[0]}")
    questions: list[Question] = []
    for number, cells in chain(top[at + 1 :], rows):
        cell = {key: cells[n] if n is not None and n < len(cells) else "" for key, n in columns.items()}
        if len(cells) > len(names) or not (cell["image"] and cell["question"]):
            raise InputError(
                f"{path}, line {number}: expected an image and a question in {len(names)} columns, and found "
                f"{str(cells)[:120]}; put quotes around text that holds the separator"
            )
        said = [cells[n] for n in answers if n < len(cells) and cells[n]]
        own: int | str = int(cell["id"]) if cell["id"].isdecimal() and len(cell["id"]) < 19 else cell["id"]
        own = before + len(questions) + 1 if own == "" else own
        questions.append(
            Question(own, cell["image"], cell["question"], said, cell["type"] or None, f"{path}, line {number}")
        )
    return questions


def require_answers(questions: Sequence[Question]) -> None:
    if bare := [each for each in questions if not each.answers]:
        raise InputError(
            f"{bare[0].place} has no answer ({len(bare)} of {len(questions)} lack one); give the annotations after "
            "the questions, or fill the table's column `answer`"
        )


def read_texts(path: PathLike) -> list[Dialog]:
    """The dialogs of a VisDial file, or the questions of any other as dialogs of one round."""
    file = read_json(path, _AnyFile) if holds_json(path) else None
    if file and file.data:
        return dialogs_of(path, file.data)
    return [each.dialog() for each in _joined([(Path(path), file)])]

"""How VQA's official evaluation compares answers."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

_MARKS = ';/[]"{}()=+\\_-><@`,?!'
_NUMBERS = dict(zip("zero one two three four five six seven eight nine ten".split(), map(str, range(11)), strict=True))  # noqa: SIM905
_NEGATED = "ai are ca could did does do had has have is might must need ought sha should was were wo would"
_ENDINGS = {
    "n't": _NEGATED,
    "'ve": "could might must not should they we what where who would you",
    "'d": "he how it someone something there they where who you",
    "'ll": "how it somebody someone something they what who why you",
    "'s": "he how somebody someone that there what when where who why",
    "'re": "there they what why you",
}
# Contractions that were typed without their apostrophe.
_WORDS = (
    {stem + ending.replace("'", ""): stem + ending for ending, stems in _ENDINGS.items() for stem in stems.split()}
    | {"maam": "ma'am", "oclock": "o'clock", "twas": "'twas", "yall": "y'all", "none": "0"}
    | _NUMBERS
)
_POINT, _THOUSANDS = re.compile(r"\.(?!\d)"), re.compile(r"\d,\d")


@lru_cache(1 << 18)
def normalise(answer: str) -> str:
    """Punctuation, case, number words up to ten, articles and contractions.

    >>> [normalise(each) for each in ("The T-shirt.", "Two", "1,000", "dont know", "2.5")]
    ['t shirt', '2', '1000', "don't know", '2.5']
    """
    text = answer = " ".join(answer.split())
    for mark in _MARKS:
        if mark in answer:
            apart = f"{mark} " in answer or f" {mark}" in answer or _THOUSANDS.search(answer)
            text = text.replace(mark, "" if apart else " ")
    words = _POINT.sub("", text).lower().split()
    return " ".join(_WORDS.get(word, word) for word in words if word not in ("a", "an", "the"))


def matches(predicted: str, truths: Sequence[str]) -> int:
    """Both sides are normalised where the truths differ, and also where a question has fewer than four.

    >>> matches("2", ["two", "2", "3"]), matches("2", ["two"] * 10), matches("2", ["Two", "Two"])
    (2, 0, 2)
    """
    truths = [" ".join(each.split()) for each in truths]
    if len(truths) > 3 and len(set(truths)) == 1:
        return truths.count(" ".join(predicted.split()))
    return list(map(normalise, truths)).count(normalise(predicted))


def accuracy(matched: int, count: int) -> float:
    """The mean of min(matches / 3, 1) over the ways to leave one answer out.

    That cannot reach 1 with fewer than four answers, so then any match is right.

    >>> [round(accuracy(n, 10), 2) for n in range(5)], accuracy(1, 1)
    ([0.0, 0.3, 0.6, 0.9, 1.0], 1.0)
    """
    if count < 4:
        return float(matched > 0)
    return (matched * min(max(matched - 1, 0) / 3, 1) + (count - matched) * min(matched / 3, 1)) / count


def simple_accuracy(matched: int, count: int) -> float:
    """The thesis's formula, which leaves no answer out."""
    return float(matched > 0) if count < 4 else min(matched / 3, 1)


def soft_scores(truths: Sequence[str]) -> dict[str, float]:
    """The accuracy that each of a question's answers would earn."""
    return {answer: accuracy(n, len(truths)) for answer, n in Counter(map(normalise, truths)).items()}

"""What a model answered and attended to, and its scores item by item."""

import msgspec


class Region(msgspec.Struct):
    number: int  # from 1, in the table's order
    weight: float
    box: list[float] | None  # corners in [0, 1]
    label: str

    def name(self) -> str:
        return self.label or f"region {self.number}"


class Fact(msgspec.Struct):
    start: str
    relation: str
    end: str
    weight: float  # the attention on the seed that it leads to


class Answer(msgspec.Struct, kw_only=True):
    """An answer, and what the model attended to for it, the most first."""

    question: str
    answer: str
    regions: list[Region]
    turns: list[tuple[str, float]] = []
    facts: list[Fact] = []
    image_id: str | None = None
    truth: str | None = None


class Results(msgspec.Struct):
    """A score for each validation item, so that runs can be compared item by item."""

    data: str  # a hash of the items and their truths
    image: list[str]
    score: list[float]
    groups: dict[str, list[str]]  # ways to divide the items, such as by question type
    examples: list[Answer]
    relations: dict[str, dict[str, int]] = {}  # by split, the messages of each relation in the subgraphs

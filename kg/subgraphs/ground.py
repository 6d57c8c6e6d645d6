"""Finds the concepts that an utterance mentions."""

import functools
import re
from collections.abc import Iterable
from importlib.metadata import version
from typing import NamedTuple

import msgspec
import simplemma
import xxhash

from kg.errors import InputError
from kg.server.database import Database
from kg.subgraphs.words import LEMMAS, STOP_WORDS
from kg.terms import ARTICLES, WORD, fold

RULES = 1  # Raise this with any change to what a text grounds to: it is part of the cache's key.
MAX_WORDS = 5  # in one concept, articles aside
MAX_CHARACTERS = 20_000
_MEMORY = 500_000  # entries kept between calls
_JOINER = re.compile(r"[\s_-]*")  # Any other character between two words ends a phrase.
_LOOK_UP = """
UNWIND $uris AS uri MATCH (c:Concept {uri: uri})
RETURN collect(uri), collect(coalesce(c.id, -1)), collect(coalesce(c.degree, 0) > 0)
"""


class Mention(msgspec.Struct, frozen=True, gc=False):
    concept: str
    id: int
    start: int  # in characters
    end: int


class Grounding(NamedTuple):
    text: str
    mentions: list[Mention]

    @property
    def concepts(self) -> list[str]:
        """In order of first mention."""
        return list(dict.fromkeys(mention.concept for mention in self.mentions))

    def to_dict(self) -> dict[str, object]:
        spans = [
            {"concept": each.concept, "text": self.text[each.start : each.end], "start": each.start, "end": each.end}
            for each in self.mentions
        ]
        return {"concepts": self.concepts, "spans": spans}


# A run of words that may name a concept: minus its length in words, its characters, and its URIs with lemmas first.
_Phrase = tuple[int, int, int, tuple[str, ...]]


@functools.cache
def grounder_id() -> str:
    parts = RULES, MAX_WORDS, version("simplemma"), sorted(STOP_WORDS), LEMMAS
    return xxhash.xxh3_64_hexdigest(msgspec.json.encode(parts))


@functools.lru_cache(_MEMORY)
def _analyse(token: str, language: str) -> tuple[str, str, bool]:
    """A token's folded form, its lemma, and whether it is a stop word."""
    word = fold(token)
    if language == "en":
        if word in STOP_WORDS:
            return word, word, True
        if word.endswith("'s"):
            return word, *_analyse(word[:-2], language)[1:]
        if word in LEMMAS:
            return word, LEMMAS[word], False
    try:
        return word, fold(simplemma.lemmatize(word, language)), False
    except ValueError:  # simplemma has no dictionary for this language.
        return word, word, False


def _phrases(text: str, language: str) -> list[_Phrase]:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"a text of {len(text):,} characters begins {text[:30]!r}; the limit is {MAX_CHARACTERS:,}")
    prefix = f"/c/{language}/"
    phrases: list[_Phrase] = []
    growing: list[tuple[int, int, str, str]] = []  # words so far, where they began, as written, as lemmas
    position = 0
    for match in WORD.finditer(text):
        start, end = match.span()
        if growing and text[position:start] != " " and not _JOINER.fullmatch(text, position, start):
            growing = []
        position = end
        word, lemma, stop = _analyse(match[0], language)
        if stop and word in ARTICLES:
            continue
        if not stop:
            growing.append((0, start, prefix, prefix))
            for count, began, written, lemmas in growing:
                phrases.append((-count - 1, began, end, (written + lemma, lemmas + lemma, written + word)))
        growing = [(n + 1, at, f"{a}{word}_", f"{b}{lemma}_") for n, at, a, b in growing if n + 1 < MAX_WORDS]
    return phrases


class Grounder:
    """Grounds against one revision of the graph, and remembers what it has looked up."""

    def __init__(self, db: Database, language: str) -> None:
        self._db, self._language = db, language
        self.forget()

    def forget(self) -> None:
        self._mentions: dict[str, list[Mention]] = {}
        self._concepts: dict[str, tuple[int, bool] | None] = {}  # id, and whether it has merged edges

    def explain(self, text: str) -> Grounding:
        return Grounding(text, self.ground([text])[text])

    def ground(self, texts: Iterable[str]) -> dict[str, list[Mention]]:
        """A mapping that holds each text's mentions, in order. Each text is grounded alone, and all in one query."""
        # A full memory is replaced rather than cleared, as another thread may be reading it.
        mentions = self._mentions = self._mentions if len(self._mentions) < _MEMORY else {}
        concepts = self._concepts = self._concepts if len(self._concepts) < _MEMORY else {}
        new = {text: _phrases(text, self._language) for text in set(texts) if text not in mentions}
        wanted = {uri for phrases in new.values() for phrase in phrases for uri in phrase[3] if uri not in concepts}
        if wanted:
            uris, ids, linked = self._db.read(_LOOK_UP, uris=sorted(wanted))[0]
            concepts.update(dict.fromkeys(wanted) | dict(zip(uris, zip(ids, linked, strict=True), strict=True)))
        mentions.update((text, _choose(phrases, concepts)) for text, phrases in new.items())
        return mentions


def _choose(phrases: list[_Phrase], concepts: dict[str, tuple[int, bool] | None]) -> list[Mention]:
    """Longest first, then leftmost, without overlap. A lemma wins if it has merged edges, else the written form."""
    chosen: list[Mention] = []
    taken: set[int] = set()  # characters
    for _, start, end, uris in sorted(each for each in phrases if any(map(concepts.get, each[3]))):
        if start not in taken and end - 1 not in taken:  # What is chosen is no shorter, so it cannot lie within.
            found = [(uri, concept) for uri in uris if (concept := concepts[uri])]
            uri, (number, _) = next((each for each in found if each[1][1]), found[-1])
            chosen.append(Mention(uri, number, start, end))
            taken.update(range(start, end))
    return sorted(chosen, key=lambda mention: mention.start)

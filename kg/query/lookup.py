"""From what someone typed to a concept, and search by prefix."""

import difflib
import string
from typing import NamedTuple

from kg import state as states
from kg.errors import InputError, NotFound, unknown, within
from kg.query.ask import MAX_LIMIT, ask
from kg.query.results import Result
from kg.server.database import Database
from kg.terms import fold, language_of, split_uri, term_of, typed_term

MAX_TERM = 500  # characters
_EXISTING = "UNWIND $uris AS uri MATCH (c:Concept {uri: uri}) RETURN collect([uri, coalesce(c.degree, 0)]) AS answer"
_BY_PREFIX = """
UNWIND $prefixes AS prefix MATCH (c:Concept) WHERE c.uri STARTS WITH prefix
WITH DISTINCT c ORDER BY c.uri IN $prefixes DESC, coalesce(c.degree, 0) DESC, c.uri LIMIT $limit
RETURN collect({concept: c.uri, name: c.name, degree: c.degree}) AS answer
"""


class Term(NamedTuple):
    uri: str
    sense: str = ""

    def __str__(self) -> str:
        return f"{self.uri}/{self.sense}" if self.sense else self.uri


def readings(text: str, language: str = "en") -> list[Term]:
    """The concepts that a text or URI may mean, best first. All spell the same word.

    >>> [term.uri for term in readings("The Hague")], readings("/c/en/cat/n")
    (['/c/en/hague', '/c/en/the_hague'], [Term(uri='/c/en/cat', sense='n')])
    """
    if len(text := text.strip()) > MAX_TERM:
        raise InputError(f"a term of {len(text):,} characters; the limit is {MAX_TERM}")
    if not text.isprintable():
        text = " ".join("".join(c if c.isprintable() or c == "\u200d" else " " for c in text).split())
    sense = ""
    if text.startswith("/c/"):
        uri, sense = split_uri(text)
        if uri.count("/") < 3:
            raise InputError(f"{text!r} names no term; a concept's URI looks like /c/en/dog")
        _, _, language, text = uri.split("/")
        forms = [text, "_".join(fold(text).split())]
    else:
        forms = [typed_term(text, language), "_".join(fold(text).replace("/", " ").split())]
    if not forms[0]:
        raise InputError("the term is empty")
    return [Term(f"/c/{language}/{form}", sense) for form in dict.fromkeys(forms)]


def existing(db: Database, uris: list[str]) -> dict[str, int]:
    """Those of the URIs that are concepts, with their degrees."""
    return dict(ask(db, _EXISTING, uris=uris))


def resolve(db: Database, text: str, language: str = "en") -> Term:
    terms = readings(text, language)
    found = existing(db, [term.uri for term in terms])
    for term in terms:
        if term.uri in found:
            return term
    check_language(db, language_of(terms[0].uri))
    near = near_terms(db, terms[0].uri)
    raise NotFound(
        f"no concept {text!r} ({terms[0].uri}) in the graph" + (f"; did you mean {', '.join(near)}?" if near else "")
    )


def check_language(db: Database, language: str) -> None:
    if not ask(db, "RETURN EXISTS { (c:Concept) WHERE c.uri STARTS WITH $prefix } AS answer", prefix=f"/c/{language}/"):
        raise unknown("language", language, states.parse(states.read_node(db)[0]).facts.languages)


def one_edit_away(uri: str) -> list[str]:
    """The URIs that a slip of the finger, a plural or stray symbols would turn into this one."""
    prefix, _, term = uri.rpartition("/")
    forms = {term_of(term), term.removesuffix("es"), term.removesuffix("ing"), *term.split("_")}
    for cut in range(len(term) + 1 if len(term) <= 40 else 0):
        left, right = term[:cut], term[cut:]
        forms |= {left + right[1:], left + right[1:2] + right[:1] + right[2:]}
        forms |= {left + letter + rest for letter in f"{string.ascii_lowercase}_" for rest in (right, right[1:])}
    return [f"{prefix}/{form}" for form in sorted(forms - {term, ""})]


def near_terms(db: Database, uri: str) -> list[str]:
    degrees = existing(db, one_edit_away(uri))
    stems = [uri, uri[: max(len(uri) - 3, uri.rindex("/") + 5)]]
    degrees |= {row["concept"]: row["degree"] or 0 for row in ask(db, _BY_PREFIX, prefixes=stems, limit=20)}

    def likeness(other: str) -> float:
        spelt = difflib.SequenceMatcher(None, uri.rpartition("/")[2], other.rpartition("/")[2]).ratio()
        return spelt + min(degrees[other], 200) / 1000

    return sorted(degrees, key=lambda other: (-likeness(other), other))[:5]


def search(db: Database, prefix: str, language: str, limit: int) -> Result:
    within("limit", limit, 0, MAX_LIMIT)
    uris = [term.uri for term in readings(prefix, language)]
    if not (rows := ask(db, _BY_PREFIX, prefixes=uris, limit=limit)):
        check_language(db, language_of(uris[0]))
    return Result(
        "concepts", [{key: row[key] for key in ("concept", "name", "degree")} for row in rows], prefix=uris[0]
    )

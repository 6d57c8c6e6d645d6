"""ConceptNet's URIs, and its rule for turning text into a term."""

import re
import unicodedata

CREDIT = "ConceptNet 5 (Speer, Chin and Havasi, 2017), CC BY-SA 4.0"
ARTICLES = frozenset({"the", "a", "an"})
# \w leaves out combining marks, which are part of the words of Indic and many other scripts.
_MARKS = "".join(chr(code) for code in range(0x300, 0x3100) if unicodedata.category(chr(code))[0] == "M")
_LETTER = rf"(?:[^\W_]|[{_MARKS}])"
_EMOJI = "[\u2600-\u27bf\U0001f000-\U0001faff]"
WORD = re.compile(rf"{_LETTER}+(?:(?:['\u2019]|(?<=\d)[.,](?=\d)){_LETTER}+)*|{_EMOJI}")
_PUNCTUATION = re.compile(r"[\s_.,;:!?()'\"\u2018\u201c\u201d/-]*")


def fold(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().replace("\u2019", "'")


def term_of(text: str, language: str = "en") -> str:
    """Text as the last piece of a URI. Nothing is lemmatised: `cats` and `cat` are two terms.

    >>> [term_of(text) for text in ("Ice Cream!", "to ride a horse", "the", "o'clock")]
    ['ice_cream', 'ride_horse', 'the', "o'clock"]
    """
    words = WORD.findall(fold(text))
    if language == "en":
        kept = [word for word in words if word not in ARTICLES]
        words = (kept[1:] if kept[:1] == ["to"] else kept) or words
    return "_".join(words)


def typed_term(text: str, language: str = "en") -> str:
    """The term that someone means by a text. Symbols are kept, or "C++" and "C#" would both be about C.

    >>> [typed_term(text) for text in ("a T-shirt?", "C++", "=1+1", "AC/DC")]
    ['t_shirt', 'c++', '=1+1', 'ac_dc']
    """
    if _PUNCTUATION.fullmatch(WORD.sub("", fold(text))) and (term := term_of(text, language)):
        return term
    return "_".join(fold(text).replace("/", " ").split())


def split_uri(uri: str) -> tuple[str, str]:
    """A concept's URI as its term and its sense.

    >>> split_uri("/c/en/cat/n/wn/animal"), split_uri("/c/en/cat")
    (('/c/en/cat', 'n/wn/animal'), ('/c/en/cat', ''))
    """
    pieces = uri.rstrip("/").split("/")
    return "/".join(pieces[:4]), "/".join(pieces[4:])


def name_of(uri: str) -> str:
    """The words of a concept. A name that is no concept URI is returned as it is.

    >>> name_of("/c/en/ice_cream/n")
    'ice cream'
    """
    return split_uri(uri)[0].rsplit("/", 1)[-1].replace("_", " ") if uri.startswith("/c/") else uri


def language_of(uri: str) -> str:
    return uri.split("/")[2]


def vector_keys(uri: str) -> list[str]:
    """The keys under which a table may hold a concept, best first.

    Numberbatch's English file drops `/c/en/`, and writes every digit of a term as # if two are adjacent.

    >>> vector_keys("/c/en/route_66")
    ['/c/en/route_66', 'route_66', '/c/en/route_##', 'route_##']
    """
    forms = [uri, re.sub(r"\d", "#", uri)] if re.search(r"\d\d", uri) else [uri]
    return [key for form in forms for key in dict.fromkeys((form, form.removeprefix("/c/en/")))]

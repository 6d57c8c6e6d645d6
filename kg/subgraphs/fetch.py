"""The graph work of subgraphs, done in Cypher for one dialog or thousands at once."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kg.server.database import Database, quoted, typed
from kg.state import Scoring
from kg.subgraphs.options import Pin
from kg.view.triples import unpack

# Reading a property costs far more than following a relationship, so concepts that only one relationship
# reaches are dropped before any is read. A seed reaches itself by the second branch, and so always stays.
_NEIGHBOURHOOD = """
MATCH (:KgScore {{embedding: $embedding, score: $score}}) WITH count(*) > 0 AS scored
CALL (scored) {{
    UNWIND CASE WHEN scored THEN $seeds END AS uri
    MATCH (seed:Concept {{uri: uri}})
    CALL (seed) {{
        MATCH (seed)-[r{types}]-(other) RETURN other, r
        UNION ALL
        RETURN seed AS other, null AS r
    }}
    WITH other, r WHERE id(other) % $parts = $part
    WITH other, collect(r) AS rs, count(*) AS reached
    WHERE reached > 1 AND (reached > size(rs) OR any(r IN rs WHERE r.{score} > $threshold))
    UNWIND rs AS r
    WITH other, r.triple AS triple, r.{score} AS score WHERE triple IS NOT NULL
    WITH collect(DISTINCT other) AS others, collect(triple) AS triples, collect(coalesce(score, 0.5)) AS scores
    RETURN [c IN others | c.uri] AS uris, triples, scores
}}
RETURN scored, uris, triples, scores
"""
_DEGREES = "UNWIND $seeds AS uri MATCH (c:Concept {uri: uri}) RETURN sum(c.degree)"
# Neo4j holds every edge of the seeds while it groups them. Past this many, each query takes a share of the other ends.
MAX_EXPANDED = 1_500_000
_FEW_SEEDS = 100  # One dialog is not worth a round trip to count its edges.


class Neighbourhood(NamedTuple):
    """Seeds and possible bridges, numbered in the order of their URIs, and each seed's edges, best first."""

    ids: np.ndarray
    uris: list[str]
    starts: np.ndarray  # concept n's edges are starts[n]:starts[n + 1]
    other: np.ndarray
    edge_type: np.ndarray  # of the message from `other` into the seed
    score: np.ndarray
    bookmark: str | None  # of the query, if one was needed


def fetch(
    db: Database, seeds: Mapping[str, int], types: Sequence[str], pin: Pin, scoring: Scoring
) -> Neighbourhood | None:
    """`seeds` maps URIs to ids, and `types` are the relationship types that make up the chosen relations.

    None if the scores were not whole when a query began. Asking afterwards would miss another writer finishing them.
    """
    uris, triples, scores, bookmark = list[str](), list[int](), list[float](), None
    if seeds and types:
        query = _NEIGHBOURHOOD.format(types=typed(types), score=quoted(scoring.key))
        parts = 1 + (db.read(_DEGREES, seeds=list(seeds))[0][0] // MAX_EXPANDED if len(seeds) > _FEW_SEEDS else 0)
        for part in range(parts):
            rows, bookmark = db.run(query, scoring._asdict() | {"seeds": list(seeds), "parts": parts, "part": part})
            if not rows[0]["scored"]:
                return None
            for whole, more in zip((uris, triples, scores), rows[0][1:], strict=True):
                whole += more
    # Edges come concept by concept, so the ends that are not seeds appear in the order of `uris`.
    ends = np.column_stack(unpack(np.array(triples, np.int64))[::2]).ravel()
    bridges = dict.fromkeys(ends[~np.isin(ends, list(seeds.values()))].tolist())
    id_of = dict(zip((uri for uri in uris if uri not in seeds), bridges, strict=False)) | dict(seeds)
    uris = sorted(id_of)
    concept = np.array([id_of[uri] for uri in uris], np.int32)
    by_id = np.argsort(concept)
    is_seed = np.isin(concept, list(seeds.values()))

    packed, first = np.unique(np.array(triples, np.int64), return_index=True)  # An edge between seeds comes twice.
    score = np.array(scores, np.float32)[first]
    head, relation, tail = unpack(packed)
    head, tail = (by_id[np.searchsorted(concept, end, sorter=by_id) % max(len(uris), 1)] for end in (head, tail))
    seed, other = np.concatenate([head, tail]), np.concatenate([tail, head])
    edge_type = np.concatenate([np.array(pin.inverses())[relation], relation])
    name_rank = np.argsort(np.argsort(pin.relations))[relation]
    # Ties go by the other end's URI, then the relation's name, then outgoing first.
    tie = (other * len(pin.relations) + np.tile(name_rank, 2)) * 2 + np.repeat([0, 1], len(packed))
    score = np.tile(score, 2)
    order = np.flatnonzero(is_seed[seed])
    # The bits of a float that is not negative sort as it does, which lets one key hold the seed and the score.
    order = order[np.lexsort((tie[order], (seed[order] << 32) - score.view(np.int32)[order]))]
    starts = np.searchsorted(seed[order], np.arange(len(uris) + 1))
    return Neighbourhood(concept, uris, starts, other[order].astype(np.int32), edge_type[order], score[order], bookmark)

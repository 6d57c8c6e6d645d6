"""The definition of a round's subgraph, read literally. It shares no code with the product."""

import numpy as np

MERGES = {
    "RelatedTo": ("relatedto", False),
    "Synonym": ("relatedto", False),
    "Antonym": ("antonym", False),
    "IsA": ("isa", False),
    "InstanceOf": ("isa", False),
    "PartOf": ("partof", False),
    "HasA": ("partof", True),
    "MotivatedByGoal": ("causes", True),
    "MadeOf": ("madeof", False),
    "Chases": ("chases", False),
    "FormOf": None,
}
SYMMETRIC = "relatedto", "antonym"


def merged_edges(facts):
    edges = set()
    for start, relation, end, *_ in facts:
        if MERGES[relation] and start != end:
            name, backwards = MERGES[relation]
            if start > end if name in SYMMETRIC else backwards:
                start, end = end, start
            edges.add((f"/c/en/{start}", name, f"/c/en/{end}"))
    return edges


def scores(edges, embedding, kind):
    entity, relation = (
        dict(zip(table.keys, table.values, strict=True)) for table in (embedding.entities, embedding.relations)
    )

    def cosine(a, b):
        return a @ b / np.sqrt((a @ a) * (b @ b)) if a.any() and b.any() else np.float32(0)

    def score(start, name, end):
        h, t = entity[start], entity[end]
        if kind == "cosine":
            return (1 + cosine(h, t)) / 2
        return max((1 + cosine(relation[name], b - a)) / 2 for a, b in [(h, t), (t, h)][: 1 + (name in SYMMETRIC)])

    return {edge: float(score(*edge)) for edge in edges}


def subgraph(scored, mentions, max_nodes, max_edges, threshold, relations):
    """The seeds, and the messages as (edge, the seed that kept it)."""
    seeds = list(dict.fromkeys(reversed(mentions)))[:max_nodes]
    edges = [edge for edge in scored if relations is None or edge[1] in relations]

    def other(edge, node):
        return edge[2] if edge[0] == node else edge[0]

    def is_bridge(node):
        return node not in seeds and len({other(edge, node) for edge in edges if node in edge[::2]} & set(seeds)) >= 2

    kept = set()
    for seed in seeds:
        mine = [edge for edge in edges if seed in edge[::2]]
        mine = [
            edge
            for edge in mine
            if other(edge, seed) in seeds or (is_bridge(other(edge, seed)) and scored[edge] > threshold)
        ]
        mine.sort(key=lambda edge: (-scored[edge], other(edge, seed), edge[1], edge[0] != seed))
        kept |= {(edge, seed) for edge in mine[:max_edges]}
    return seeds[::-1], kept

"""Subgraphs of real dialogs, cold and warm, on the graph in KG_HOME. It empties the cache.

The baseline is the usual way: the merged graph in NetworkX, and each round worked out in Python from the same seeds.
"""

import random
from collections import Counter

import networkx
from common import arguments, latencies, report, timed

import kg
from kg.view import snapshot
from kg.view.triples import unpack
from loaders import GraphBatcher

args = arguments(__doc__, train="VisDial-mini's training file", val="its validation file").parse_args()
train, val = kg.read_dialogs(args.train), kg.read_dialogs(args.val)
graph = kg.connect()
pinned = graph.pin()
pinned.cache.clear()

report("the first dialog of a process", seconds=timed(graph.subgraph, val[0])[0])
report("one new dialog, empty cache: the first 100", **latencies(graph.subgraph, val[1:101]))
report("one new dialog, empty cache: the next 500", **latencies(graph.subgraph, val[101:601]))

pinned.cache.clear()
dialogs = train + val
seconds, built = timed(lambda: kg.connect().pin().warm(dialogs))
report(
    "all dialogs from an empty cache",
    rounds_per_s=built["built"] / seconds,
    kb_a_dialog=built["bytes"] / len(dialogs) / 1000,
)

random.Random(0).shuffle(dialogs)
batcher = GraphBatcher(graph.pin())
for epoch in ("first", "second"):
    seconds, sizes = timed(lambda: [batcher(dialogs[n : n + 32]).num_edges for n in range(0, len(dialogs), 32)])
    report(
        f"warm cache to PyG batches of 32, {epoch} pass",
        rounds_per_s=built["rounds"] / seconds,
        messages_a_round=sum(sizes) / built["rounds"],
    )


def in_memory():
    options, concepts = pinned.pin.options, snapshot.read_concepts(graph.db)
    columns = {"triple": snapshot.TRIPLE, "score": snapshot.score_column(f"{options.score}_{options.embedding}")}
    edges = snapshot.read_assertions(graph.db, concepts, columns, "r.triple IS NOT NULL")
    head, relation, tail = unpack(edges["triple"].to_numpy())
    whole = networkx.MultiGraph()
    ends = concepts["uri"].gather(head), concepts["uri"].gather(tail)
    whole.add_edges_from(
        (a, b, r, {"score": s}) for a, b, r, s in zip(*ends, relation.tolist(), edges["score"], strict=True)
    )
    return whole


def by_hand(whole, seeds):
    options, seeds = pinned.pin.options, set(seeds) & whole.nodes
    reached = Counter(other for seed in seeds for other in whole[seed])
    return [
        sorted(
            (-edge["score"], other, relation)
            for other, edges in whole[seed].items()
            if other in seeds or reached[other] > 1
            for relation, edge in edges.items()
            if other in seeds or edge["score"] > options.threshold
        )[: options.max_edges]
        for seed in seeds
    ]


building, whole = timed(in_memory)
seeds = [each.seeds for rounds in pinned.rounds(val[:100]) for each in rounds]
seconds, _ = timed(lambda: [by_hand(whole, each) for each in seeds])
report(
    "baseline: NetworkX, seeds given",
    seconds_to_build=building,
    rounds_per_s=len(seeds) / seconds,
    ms_a_dialog=10 * seconds,
)

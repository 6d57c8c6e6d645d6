"""Why a round's subgraph is as it is. Reasons come from building it again with each limit lifted."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import msgspec

from kg.dialogs import Dialog
from kg.subgraphs.expand import expand
from kg.subgraphs.live import live_source, round_seeds
from kg.subgraphs.options import NO_LIMIT
from kg.subgraphs.rounds import Round, readable

if TYPE_CHECKING:
    from kg.graph import Graph


def explain(graph: "Graph", dialog: Dialog, options: Mapping[str, Any]) -> dict[str, Any]:
    """Each utterance's spans, and each round's seeds and candidate edges, with `fate`: kept, threshold or max_edges."""
    source = live_source(graph, options)
    pin = source.pin

    def rounds(**changes: Any) -> list[Round]:
        changed = msgspec.structs.replace(pin, options=msgspec.structs.replace(pin.options, **changes))
        entries, uris = replace(source, pin=changed).build([dialog])
        arrays = expand(entries, pin.inverses(), False)
        return readable(arrays, lambda ids: [uris[n] for n in ids.tolist()], pin.relations, dialog.image_id)

    grounder = graph.grounder(pin.revision, pin.options.language)
    grounded = [grounder.explain(text) for text in dialog.utterances()]
    mentioned = round_seeds((each.mentions for each in grounded), NO_LIMIT)
    explained = []
    for kept, strong, every, concepts in zip(
        rounds(), rounds(max_edges=NO_LIMIT), rounds(max_edges=NO_LIMIT, threshold=-1.0), mentioned, strict=True
    ):
        fates = dict.fromkeys(strong.edges, "max_edges") | dict.fromkeys(kept.edges, "kept")
        best_first = sorted(every.edges, key=lambda edge: -edge.score)
        edges = [msgspec.structs.asdict(edge) | {"fate": fates.get(edge, "threshold")} for edge in best_first]
        pushed_out = [uri for uri in concepts if uri not in kept.seeds]
        explained.append({"round": kept.round, "seeds": kept.seeds, "pushed_out": pushed_out, "edges": edges})
    utterances = [{"text": each.text, "spans": each.to_dict()["spans"]} for each in grounded]
    return {"options": msgspec.to_builtins(pin.options), "utterances": utterances, "rounds": explained}

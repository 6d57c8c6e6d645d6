"""The thesis's equations as written, for one round with no padding. They are the reference for the folded modules."""

import torch
from torch.nn import functional as F


def pairs(a, b):
    return torch.cat([a[:, None].expand(-1, len(b), -1), b[None].expand(len(a), -1, -1)], -1)


def score(probe, q, x, key=None):
    """w . (W1 q * W2 x)"""
    return (probe.question(q) * F.linear(x, probe.key.weight if key is None else key)) @ probe.weight


def neighbour_sum(attention, q, a, b, edges=None):
    """5.26-5.29, which are also 5.30-5.33."""
    key = attention.edge.key.weight
    if edges is None:  # The module keeps no weights for the centre's half of the edge. Any must give the same result.
        edges, key = pairs(a, b), torch.cat([torch.randn_like(key), key], 1)
    alpha = score(attention.edge, q, edges, key).softmax(1)
    neighbours = b[None].expand(len(a), -1, -1)
    beta = score(attention.node, q, torch.cat([neighbours, alpha[..., None] * edges], -1)).softmax(1)
    return (beta[..., None] * neighbours).sum(1)


def gate(module, *inputs):
    x = torch.cat(inputs, -1)
    return module.out(torch.sigmoid(module.gate(x)) * x)


def enrich(module, q, centres, others):
    local = gate(module.local, centres, neighbour_sum(module.bridge, q, centres, others))  # 5.30-5.35
    own = score(module.own, q, centres).softmax(0) @ centres  # 5.36-5.37
    cross = score(module.enriched, q, local).softmax(0) @ local  # 5.38-5.39
    return gate(module.merge, own, cross)  # 5.40-5.41


def kbgn(model, q, regions, turns, facts=None, edges=None):
    regions = neighbour_sum(model.vision.attention, q, regions, regions, edges) + model.vision.residual * regions
    turns = neighbour_sum(model.text.attention, q, turns, turns) + model.text.residual * turns
    vision, text = enrich(model.vision_by_text, q, regions, turns), enrich(model.text_by_vision, q, turns, regions)
    if facts is not None:
        vision = gate(model.select_vision, vision, enrich(model.vision_by_facts, q, regions, facts))  # 5.42-5.43
        text = gate(model.select_text, text, enrich(model.text_by_facts, q, turns, facts))  # 5.44-5.45
    return gate(model.select, q, vision, text)  # 5.46-5.47


def beside(x, q):
    return torch.cat([x, q.expand(len(x), -1)], 1)


def gcn(module, q, own, neighbours, types):
    """5.48"""
    weight = torch.cat([module.concept.weight, module.question.weight], 1)
    return F.linear(beside(neighbours, q).sum(0) / len(neighbours), weight, module.concept.bias).relu()


def selecting_gcn(module, q, own, neighbours, types):
    """5.49 and 5.50"""
    alpha = score(module.select, q, neighbours).softmax(0)
    return (module.concept(alpha[:, None] * neighbours) / len(neighbours)).sum(0).relu()


def rgcn(module, q, own, neighbours, types):
    """5.51 and 5.52"""
    bases = module.bases.weight.unflatten(1, (module.shares.shape[1], -1))
    total = module.own(own)
    for relation, shares in enumerate(module.shares):
        if (types == relation).any():
            total = total + torch.einsum("b,dbc->dc", shares, bases) @ neighbours[types == relation].mean(0)
    return total.relu()


def gat(module, q, own, neighbours, types):
    """5.53 to 5.58"""
    x, weights, heads = torch.cat([own[None], neighbours]), module.concept, []
    if module.question is not None:
        x, weights = beside(x, q), torch.cat([weights, module.question], 1)
    for weight, a in zip(weights, module.attention.transpose(0, 1), strict=True):
        mapped = x @ weight
        heads.append(F.leaky_relu(pairs(mapped[:1], mapped[1:])[0] @ a.flatten(), 0.2).softmax(0) @ mapped[1:])
    return torch.stack(heads).mean(0).relu()


def passing(module, q, own, neighbours, types):
    """5.59 to 5.63"""
    return module.out(neighbour_sum(module, q, own[None], neighbours)[0])


def translation(module, q, own, neighbours, types):
    edges = torch.cat([neighbours, module.relations[types]], 1)
    return module.out(torch.cat([own, score(module.select, q, edges).softmax(0) @ edges])).relu()


GNNS = {
    "gcn": gcn,
    "gcn-select": selecting_gcn,
    "rgcn": rgcn,
    "gat": gat,
    "gat-q": gat,
    "mp": passing,
    "transe": translation,
}


def knowledge(name, module, q, graph, types=None):
    """A row for each seed of one round's graph, from its messages of these types."""
    rows = [q.new_zeros(0, len(q))]
    seen = torch.isin(graph.edge_type, torch.tensor(types)) if types else True
    for seed in graph.is_seed.nonzero()[:, 0]:
        into = (graph.edge_index[1] == seed) & seen
        rows.append(
            GNNS[name](module, q, graph.x[seed], graph.x[graph.edge_index[0, into]], graph.edge_type[into])[None]
        )
    return torch.cat(rows)


def baseline(name, module, q, regions, turns, state):
    """Das et al. (2017). Returns the round's vector, and the state that `hre` carries to the next."""
    image = score(module.look, q, regions).softmax(0) @ regions
    if name == "memory":
        query = module.query(torch.cat([q, image])).tanh()
        return query + module.recalled((turns @ query / len(q) ** 0.5).softmax(0) @ turns).tanh(), None
    joined = torch.cat([q, image, turns[-1]])
    if name == "late-fusion":
        return module.out(joined).tanh(), None
    output, state = module.rounds(joined[None], state)
    return output[0], state


def likelihood(decoder, words, context, tokens):
    """The log of the chance of each word in turn, and then of the end."""
    tokens, start = tokens[tokens > 0], decoder.start(context)
    states = [start, *(lstm(decoder.lstm, words, tokens[: n + 1], start) for n in range(len(tokens)))]
    return sum(decoder.out(state).log_softmax(0)[word] for state, word in zip(states, [*tokens, 0], strict=True))


def echo(module, context, question, history, tokens):
    turns = history[1:] if len(history) > 1 else history[:0]
    places, gates = (question, history[0], turns[-1:], turns), module.gate(context)
    found = [4 * module.word[word, n] + gates[n] for word in tokens[tokens > 1] for n in range(4) if word in places[n]]
    return sum(found) / max(int((tokens > 0).sum()), 1) ** 0.5


def lstm(module, words, tokens, start=None):
    """One sentence, a word at a time."""
    states = list(words(tokens[tokens > 0]))
    for inputs, recurrent in zip(module.inputs, module.states, strict=True):
        h = c = words.weight.new_zeros(module.width) if start is None else start
        for position, x in enumerate(states):
            i, f, g, o = (inputs(x) + recurrent(h)).chunk(4)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = states[position] = o.sigmoid() * c.tanh()
    return h

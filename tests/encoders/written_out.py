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


def gcn(module, q, x, edge_index, seeds):
    """5.48"""
    weight = torch.cat([module.concept.weight, module.question.weight], 1)
    rows = [q.new_zeros(0, len(q))]
    for seed in seeds:
        neighbours = x[edge_index[0, edge_index[1] == seed]]
        messages = torch.cat([neighbours, q.expand(len(neighbours), -1)], 1) / len(neighbours)
        rows.append(F.linear(messages.sum(0, keepdim=True), weight, module.concept.bias).relu())
    return torch.cat(rows)


def lstm(module, words, tokens):
    """One sentence, a word at a time."""
    states = list(words(tokens[tokens > 0]))
    for inputs, recurrent in zip(module.inputs, module.states, strict=True):
        h = c = words.weight.new_zeros(module.width)
        for position, x in enumerate(states):
            i, f, g, o = (inputs(x) + recurrent(h)).chunk(4)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = states[position] = o.sigmoid() * c.tanh()
    return h

import copy
import itertools
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data

from encoders.dialog.geometry import box_edges
from encoders.dialog.model import BASELINES, MODELS, Architecture, DialogModel
from encoders.knowledge import GNNS, GraphSizes, Subgraph
from encoders.text import PrefixLSTM
from tests.encoders import written_out


def sentences(*shape):
    return torch.randint(1, 4, (*shape, 5)) * (torch.arange(5) < torch.randint(0, 6, (*shape, 1)))


def random_graph():
    seeds = int(torch.randint(0, 4, ()))
    nodes, messages = (seeds + 2, 6) if seeds else (0, 0)
    loops = torch.arange(seeds).expand(2, -1)
    others = torch.stack([torch.randint(max(count, 1), (messages,)) for count in (nodes, nodes)])
    return Data(
        x=torch.randn(nodes, 3).double(),
        is_seed=torch.arange(nodes) < seeds,
        edge_index=torch.cat([others, loops], 1),
        edge_type=torch.cat([torch.randint(2, (messages,)), torch.full((seeds,), 2)]),
    )


def random_batch(rounds=(3, 4, 1)):
    corners = torch.rand(3, 4, 2).double() / 2
    return SimpleNamespace(
        questions=sentences(3, 4),
        history=sentences(3, 4),
        round_mask=torch.arange(4) < torch.tensor(rounds)[:, None],
        regions=torch.randn(3, 4, 7).double(),
        region_mask=torch.arange(4) < torch.tensor([4, 1, 3])[:, None],
        boxes=torch.cat([corners, corners + 0.3], -1),
        relations=torch.randn(3, 4, 4, 5).double(),
        graphs=Batch.from_data_list([random_graph() for _ in range(sum(rounds))]),
    )


def make_model(name, **options):
    shape = Architecture(name, 4, 5, 7, 3, 6, layers=2, graph=GraphSizes(3, 6, 3, 2, heads=2, bases=2), **options)
    model = DialogModel(shape).double().eval()
    for tensor in (*model.parameters(), *model.buffers()):  # Large enough that no softmax is near uniform.
        torch.nn.init.normal_(tensor, std=0.6)
    return model


def scores_of(model, batch, answers, options):
    return model.score(batch, model(batch)[0], answers, model.prepare(answers), options)


def reference(model, batch, answers, options):
    graphs, scores, shape, state = iter(batch.graphs.to_data_list()), [], model.shape, None
    for b, t in batch.round_mask.nonzero().tolist():
        q = model.norms[0](written_out.lstm(model.question, model.words, batch.questions[b, t]))
        said = batch.history[b, : t + 1]
        texts = [said.flatten()] if shape.model == "late-fusion" else said
        turns = model.norms[1](torch.stack([written_out.lstm(model.history, model.words, each) for each in texts]))
        seen = batch.region_mask[b]
        regions = model.norms[2](model.region(batch.regions[b, seen]))
        edges = box_edges(batch.boxes[None, b, seen])[0] if shape.boxes else None
        edges = batch.relations[b, seen][:, seen] if shape.visual_relations else edges
        graph, facts = next(graphs), None
        if model.gnn:
            facts = model.norms[3](written_out.knowledge(shape.model[5:], model.gnn, q, graph, shape.edge_types))
        if shape.model in BASELINES:
            context, state = written_out.baseline(shape.model, model.baseline, q, regions, turns, state if t else None)
        else:
            context = written_out.kbgn(model.kbgn, q, regions, turns, facts, edges)
            for _ in range(shape.steps - 1):
                context = context + written_out.kbgn(
                    model.kbgn, model.norms[0](q + context), regions, turns, facts, edges
                )
        for tokens in answers[options[b, t]]:
            if shape.decoder == "gen":
                score = written_out.likelihood(model.decoder, model.words, context, tokens)
            else:
                score = written_out.lstm(model.decoder.lstm, model.words, tokens) @ context
            scores.append(
                score
                + (written_out.echo(model.echo, context, batch.questions[b, t], said, tokens) if shape.echo else 0)
            )
    return torch.stack(scores).view(-1, options.shape[2])


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("decoder", ["disc", "gen"])
@settings(max_examples=4)
@given(
    seed=st.integers(0, 999),
    options=st.fixed_dictionaries(
        dict.fromkeys(["boxes", "residual", "echo"], st.booleans())
        | {
            "edge_types": st.sampled_from([None, (0, 2)]),
            "steps": st.integers(1, 2),
            "visual_relations": st.sampled_from([0, 5]),
        }
    ),
    many=st.booleans(),
)
def test_outputs_and_gradients_equal_the_written_out_equations(name, decoder, seed, options, many):
    torch.manual_seed(seed)
    model, batch = make_model(name, decoder=decoder, **options), random_batch()
    answers = sentences(5000 if many else 9)
    chosen = torch.randint(len(answers), (3, 4, 3))
    folded = scores_of(model, batch, answers, chosen)[batch.round_mask]
    expected = reference(model, batch, answers, chosen)
    torch.testing.assert_close(folded, expected, rtol=1e-8, atol=1e-8)
    direction, parameters = torch.randn_like(folded), list(model.parameters())
    gradients = (
        torch.autograd.grad(each, parameters, direction, materialize_grads=True) for each in (folded, expected)
    )
    torch.testing.assert_close(*gradients, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("decoder", ["disc", "gen"])
@pytest.mark.parametrize("t", range(3))
def test_a_round_sees_neither_its_answer_nor_later_rounds_nor_other_dialogs(name, decoder, t):
    torch.manual_seed(t)
    model = make_model(name, boxes=True, decoder=decoder, echo=True, steps=2)
    batch, changed = random_batch((4, 4, 4)), random_batch((4, 2, 3))
    for field in ("questions", "history"):  # Answer t is in history[t + 1].
        getattr(changed, field)[0, : t + 1] = getattr(batch, field)[0, : t + 1]
    changed.regions[0], changed.boxes[0] = batch.regions[0], batch.boxes[0]
    changed.graphs = Batch.from_data_list(batch.graphs.to_data_list()[: t + 1] + changed.graphs.to_data_list()[t + 1 :])
    answers, options = sentences(9), torch.arange(9).expand(3, 4, 9)
    before, after = (scores_of(model, each, answers, options) for each in (batch, changed))
    torch.testing.assert_close(after[0, : t + 1], before[0, : t + 1], rtol=1e-10, atol=1e-10)
    assert not torch.allclose(after[0, t + 1], before[0, t + 1])


@pytest.mark.parametrize("name", GNNS)
def test_a_batch_with_no_seed_at_all_has_finite_gradients(name):
    torch.manual_seed(0)
    model, batch = make_model(f"kbgn-{name}"), random_batch()
    empty = next(graph for graph in iter(random_graph, None) if not graph.num_nodes)
    batch.graphs = Batch.from_data_list([copy.copy(empty) for _ in range(8)])
    model(batch)[0].sum().backward()
    assert all(each.grad.isfinite().all() for each in model.kbgn.parameters())


def test_gcn_on_four_nodes():
    gcn = GNNS["gcn"](GraphSizes(1, 1))
    gcn.load_state_dict(
        {"concept.weight": torch.ones(1, 1), "concept.bias": torch.zeros(1), "question.weight": torch.ones(1, 1)}
    )
    x, edge_index = torch.tensor([[1.0], [2.0], [6.0], [-40.0]]), torch.tensor([[0, 1, 2, 1, 3], [0, 0, 0, 1, 1]])
    graph = Subgraph(x, edge_index, torch.zeros(5).long(), torch.tensor([0, 1]), torch.zeros(4).long())
    assert gcn(graph, torch.tensor([[10.0]])).tolist() == [[13.0], [0.0]]


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_beam_finds_the_likeliest_answer_and_a_beam_of_one_is_greedy(seed):
    torch.manual_seed(seed)
    model, context = make_model("kbgn", decoder="gen"), torch.randn(4, 6).double()
    decoder = model.decoder
    every = torch.tensor([[*each, 0, 0][:3] for n in (1, 2, 3) for each in itertools.product((2, 3), repeat=n)])
    for row, wide, greedy in zip(context, *(decoder.answer(context, model.words, k, 3) for k in (20, 1)), strict=True):
        start = decoder.start(row)

        def chances(prefix, start=start):
            return decoder.out(written_out.lstm(decoder.lstm, model.words, prefix, start)).log_softmax(0)

        totals = [sum(chances(each[:n])[each[n]] for n in range(3) if not n or each[n - 1]) for each in every]
        assert torch.equal(wide, every[torch.stack(totals).argmax()])
        assert greedy[0] == 2 + chances(greedy[:0])[2:].argmax()
        assert greedy[1] == max((0, 2, 3), key=lambda word: chances(greedy[:1])[word])


def test_the_prefix_lstm_is_torchs_lstm():
    torch.manual_seed(0)
    words, ours, theirs = torch.nn.Embedding(4, 5), PrefixLSTM(5, 6, 2), torch.nn.LSTM(5, 6, 2)
    for n in range(2):
        ours.inputs[n].weight, ours.states[n].weight = (
            getattr(theirs, f"weight_ih_l{n}"),
            getattr(theirs, f"weight_hh_l{n}"),
        )
        ours.inputs[n].bias.data = getattr(theirs, f"bias_ih_l{n}") + getattr(theirs, f"bias_hh_l{n}")
    tokens = sentences(40)
    expected = [theirs(words(row[row > 0]))[0][-1] if row.any() else torch.zeros(6) for row in tokens]
    torch.testing.assert_close(ours(tokens, words), torch.stack(expected))
    assert not ours(torch.zeros(2, 3, dtype=torch.long), words).any()


def test_box_edges_of_a_box_inside_another():
    edges = box_edges(torch.tensor([[[0, 0, 1, 1], [0, 0, 0.5, 0.5]]]))[0, 0, 1]
    torch.testing.assert_close(edges, torch.tensor([-0.25, -0.25, 0.25, 0.25, -0.693147, -0.693147, 0.25, 1.0]))

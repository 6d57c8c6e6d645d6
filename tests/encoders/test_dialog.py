import copy
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data

from encoders.dialog import MODELS, Architecture, DialogModel
from encoders.gcn import QuestionGCN
from encoders.geometry import box_edges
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
        graphs=Batch.from_data_list([random_graph() for _ in range(sum(rounds))]),
    )


def make_model(name, **options):
    model = DialogModel(Architecture(name, 4, 5, 7, 3, 6, layers=2, **options)).double().eval()
    for parameter in model.parameters():  # Large enough that no softmax is near uniform.
        torch.nn.init.normal_(parameter, std=0.6)
    return model


def reference(model, batch, answers, options):
    graphs, scores = iter(batch.graphs.to_data_list()), []
    for b, t in batch.round_mask.nonzero().tolist():
        q = model.norms[0](written_out.lstm(model.question, model.words, batch.questions[b, t]))
        turns = model.norms[1](
            torch.stack([written_out.lstm(model.history, model.words, each) for each in batch.history[b, : t + 1]])
        )
        regions = model.norms[2](model.region(batch.regions[b, batch.region_mask[b]]))
        edges = box_edges(batch.boxes[None, b, batch.region_mask[b]])[0] if model.shape.boxes else None
        graph, facts = next(graphs), None
        if model.gnn:
            seen = torch.isin(graph.edge_type, torch.tensor(model.shape.edge_types or (0, 1, 2)))
            facts = model.norms[3](
                written_out.gcn(model.gnn, q, graph.x, graph.edge_index[:, seen], graph.is_seed.nonzero()[:, 0])
            )
        context = written_out.kbgn(model.kbgn, q, regions, turns, facts, edges)
        scores.append(
            torch.stack(
                [written_out.lstm(model.decoder.lstm, model.words, answers[n]) @ context for n in options[b, t]]
            )
        )
    return torch.stack(scores)


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=6)
@given(
    seed=st.integers(0, 999),
    boxes=st.booleans(),
    residual=st.booleans(),
    types=st.sampled_from([None, (0, 2)]),
    many=st.booleans(),
)
def test_outputs_and_gradients_equal_the_written_out_equations(name, seed, boxes, residual, types, many):
    torch.manual_seed(seed)
    model, batch = make_model(name, boxes=boxes, residual=residual, edge_types=types), random_batch()
    answers = sentences(5000 if many else 9)
    options = torch.randint(len(answers), (3, 4, 3))
    folded = model.decoder(model(batch), model.answers(answers), options)[batch.round_mask]
    expected = reference(model, batch, answers, options)
    torch.testing.assert_close(folded, expected, rtol=1e-8, atol=1e-8)
    direction, parameters = torch.randn_like(folded), list(model.parameters())
    gradients = (torch.autograd.grad(each, parameters, direction) for each in (folded, expected))
    torch.testing.assert_close(*gradients, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("t", range(3))
def test_a_round_sees_neither_its_answer_nor_later_rounds_nor_other_dialogs(name, t):
    torch.manual_seed(t)
    model, batch, changed = make_model(name, boxes=True), random_batch((4, 4, 4)), random_batch((4, 2, 3))
    for field in ("questions", "history"):  # Answer t is in history[t + 1].
        getattr(changed, field)[0, : t + 1] = getattr(batch, field)[0, : t + 1]
    changed.regions[0], changed.boxes[0] = batch.regions[0], batch.boxes[0]
    changed.graphs = Batch.from_data_list(batch.graphs.to_data_list()[: t + 1] + changed.graphs.to_data_list()[t + 1 :])
    before, after = model(batch), model(changed)
    torch.testing.assert_close(after[0, : t + 1], before[0, : t + 1], rtol=1e-10, atol=1e-10)
    assert not torch.allclose(after[0, t + 1], before[0, t + 1])


def test_a_batch_with_no_seed_at_all_has_finite_gradients():
    torch.manual_seed(0)
    model, batch = make_model("kbgn-gcn"), random_batch()
    empty = next(graph for graph in iter(random_graph, None) if not graph.num_nodes)
    batch.graphs = Batch.from_data_list([copy.copy(empty) for _ in range(8)])
    model(batch).sum().backward()
    assert all(each.grad.isfinite().all() for each in model.kbgn.parameters())


def test_gcn_on_four_nodes():
    gcn = QuestionGCN(1, 1)
    gcn.load_state_dict(
        {"concept.weight": torch.ones(1, 1), "concept.bias": torch.zeros(1), "question.weight": torch.ones(1, 1)}
    )
    x, edge_index = torch.tensor([[1.0], [2.0], [6.0], [-40.0]]), torch.tensor([[0, 1, 2, 1, 3], [0, 0, 0, 1, 1]])
    out = gcn(x, edge_index, torch.tensor([0, 1]), torch.tensor([[10.0]]), torch.zeros(4, dtype=torch.long))
    assert out.tolist() == [[13.0], [0.0]]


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

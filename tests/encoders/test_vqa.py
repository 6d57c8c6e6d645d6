from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from encoders.vqa import mcb
from encoders.vqa.mcb import CompactBilinear, signed_root
from encoders.vqa.model import MODELS, VqaArchitecture, VqaModel


def sketch_of_the_outer_product(pooling, x, q):
    a, b = pooling.of_x, pooling.of_q
    outer = (x[:, :, None] * q[:, None] * a.sign[:, None] * b.sign).flatten(1)
    return x.new_zeros(len(x), a.size).index_add(1, ((a.slot[:, None] + b.slot) % a.size).flatten(), outer)


@settings(max_examples=20)
@given(seed=st.integers(0, 999), size=st.integers(2, 40), dropout=st.sampled_from([0, 0.25]), chunk=st.integers(1, 200))
def test_pooling_and_its_gradients_are_those_of_the_sketched_outer_product(seed, size, dropout, chunk):
    torch.manual_seed(seed)
    pooling, owner = CompactBilinear(9, 8, size, size, dropout).double(), torch.tensor([0, 0, 2, 1, 2])
    x, q = (torch.randn(rows, width).double().requires_grad_() for rows, width in ((5, 9), (3, 8)))
    z = sketch_of_the_outer_product(pooling, x, q[owner])
    torch.testing.assert_close(pooling.sketch(x, q[owner]), z)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(mcb._CHUNK, "cpu", chunk)
        ours = pooling(x, q, owner)
        pooled = ours.grad_fn.next_functions[0][0]
        kept = pooled.noise[pooled.windows] / (1 - dropout) if dropout else 1
        expected = pooling.out(F.normalize(signed_root(z)) * kept)
        torch.testing.assert_close(ours, expected)
        inputs, direction = (x, q, *pooling.parameters()), torch.randn_like(ours)
        torch.testing.assert_close(*(torch.autograd.grad(each, inputs, direction) for each in (ours, expected)))


def test_the_root_is_the_signed_square_root_away_from_zero():
    torch.testing.assert_close(signed_root(torch.tensor([-9.0, 0, 4])), torch.tensor([-3.0, 0, 2]), atol=0.011, rtol=0)


def make(name, **options):
    torch.manual_seed(0)
    model = VqaModel(VqaArchitecture(name, 9, 4, 6, 5, 8, sketch=32, **options))
    mask = torch.arange(4) < torch.tensor([4, 1, 2])[:, None]
    question = torch.tensor([[2, 3, 4], [5, 0, 0], [0, 0, 0]])
    return model, SimpleNamespace(question=question, regions=torch.randn(3, 4, 6) * mask[..., None], region_mask=mask)


@pytest.mark.parametrize("fusion", ["product", "mcb"])
@pytest.mark.parametrize("precision", [None, torch.bfloat16, torch.float16])
def test_gradients_are_finite_on_padding_and_zeros_and_under_mixed_precision(fusion, precision):
    model, batch = make("mcb", fusion=fusion, pooling_dropout=0.1)
    batch.regions[1] = 0  # The root's slope is steepest here.
    with torch.autocast("cpu", precision, enabled=bool(precision)):
        logits = model(batch)[0]
    logits.float().square().sum().backward()
    assert all(each.grad.isfinite().all() for each in model.parameters())
    assert model.pooling.out.weight.grad.any()


@pytest.mark.parametrize("name", MODELS)
def test_padding_and_other_questions_change_no_answer(name):
    model, batch = make(name, counting=True, normalise=True)
    logits, focus = model.eval()(batch)
    alone = SimpleNamespace(
        question=batch.question[1:2, :1], regions=batch.regions[1:2, :1], region_mask=batch.region_mask[1:2, :1]
    )
    torch.testing.assert_close(model(alone)[0][0], logits[1])
    torch.testing.assert_close(focus.regions.sum(2), torch.ones(3, 1))
    assert not focus.regions[:, 0][~batch.region_mask].any()


def test_a_blind_model_sees_nothing_of_the_image():
    model, batch = make("mcb", blind=True, counting=True)
    before = model.eval()(batch)[0]
    batch.regions, batch.region_mask = torch.randn(3, 4, 6), torch.ones(3, 4, dtype=torch.bool)
    torch.testing.assert_close(model(batch)[0], before)


def test_the_hashes_are_in_the_checkpoint():
    torch.manual_seed(0)
    first, second = CompactBilinear(6, 4, 16, 3), CompactBilinear(6, 4, 16, 3)
    second.load_state_dict(first.state_dict())
    inputs = torch.randn(2, 6), torch.randn(2, 4), torch.arange(2)
    torch.testing.assert_close(second(*inputs), first(*inputs))

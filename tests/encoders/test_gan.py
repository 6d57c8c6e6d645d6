import math

import pytest
import torch

from encoders.gan import losses
from encoders.gan.networks import NOISE, Gan, GanArchitecture, augment

SCORES = torch.tensor([0.0, math.log(3)])  # chances of 1/2 and 3/4


@pytest.mark.parametrize(
    ("loss", "scores", "as_real", "as_fake"),
    [
        (losses.cross_entropy, SCORES, (math.log(2) + math.log(4 / 3)) / 2, (math.log(2) + math.log(4)) / 2),
        (losses.least_squares, torch.tensor([0.0, 3.0]), (1 + 4) / 4, 9 / 4),
        (losses.wasserstein, torch.tensor([1.0, 4.0]), -2.5, 2.5),
    ],
)
def test_judgements_worked_by_hand(loss, scores, as_real, as_fake):
    assert [float(loss(scores, real)) for real in (True, False)] == pytest.approx([as_real, as_fake])


def test_the_triplet_loss_subtracts_the_negatives_distance():
    positive, negative = torch.tensor([[3.0, 4], [0, 1]]), torch.tensor([[0.0, 2], [6, 8]])
    assert losses.triplet(torch.zeros(2, 2), positive, negative, 1.0) == pytest.approx((5 - 2 + 1 + 0) / 2, abs=1e-5)


def test_the_gradient_penalty_of_a_linear_critic():
    weight = torch.tensor([3.0, 4.0], requires_grad=True)
    images = torch.randn(2, 5, 1, 1, 2)
    penalty = losses.gradient_penalty(lambda x: x.flatten(1) @ weight, *images)
    assert penalty.item() == pytest.approx((5 - 1) ** 2)
    assert torch.autograd.grad(penalty, weight)[0].tolist() == pytest.approx([2 * 4 * 3 / 5, 2 * 4 * 4 / 5])


def test_mismatch_and_conditioning_worked_by_hand():
    assert losses.mismatch(SCORES, torch.zeros(2)) == pytest.approx((math.log(2) + math.log(4 / 3)) / 2)
    mean, log_variance = torch.tensor([0.0, 2.0]), torch.tensor([0.0, math.log(2)])
    assert losses.condition_divergence(mean, log_variance) == pytest.approx((4 + 2 - 1 - math.log(2)) / 4)


def test_the_damsm_loss_worked_by_hand():
    """An image's one region is its question's one word, so cosines are 1 and 0.6, and each is scaled by 10."""
    own = torch.tensor([[1.0, 0], [0.6, 0.8]])
    words, mask = torch.stack([own, torch.ones(2, 2)], 1), torch.tensor([[True, False]] * 2)
    apart = losses.damsm_loss(own[:, None], words, own, mask, torch.eye(2).bool())
    assert apart == pytest.approx(4 * math.log(1 + math.exp(6 - 10)), rel=1e-4)
    assert losses.damsm_loss(own[:, None], words, own, mask, torch.ones(2, 2).bool()) == 0


@pytest.mark.parametrize(("size", "stages"), [(32, 3), (64, 1), (128, 2)])
def test_each_stage_doubles_the_side_and_has_its_discriminator(size, stages):
    gan, tokens = Gan(GanArchitecture("attngan", 5, size, 2, stages)), torch.tensor([[2, 3], [4, 0]])
    images, _ = gan.generator(torch.randn(2, NOISE), gan.text(tokens))
    assert [each.shape[2] for each in images] == [size // 4, size // 2, size][-stages:]
    assert all(critic(each).shape[0] == 2 for critic, each in zip(gan.critics, images, strict=True))


def test_augmentation_passes_gradients_and_averaging_follows_the_generator():
    torch.manual_seed(0)
    images = torch.ones(8, 3, 32, 32, requires_grad=True)
    (seen := augment(images)).sum().backward()
    assert 0.6 < images.grad.mean() == seen.mean() < 1
    gan = Gan(GanArchitecture("dcgan", 5, 32, 2))
    before = gan.averaged.condition.bias.clone()
    gan.generator.condition.bias.data += 1
    gan.average(0.75)
    torch.testing.assert_close(gan.averaged.condition.bias, before + 0.25)

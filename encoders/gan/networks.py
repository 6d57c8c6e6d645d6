"""The networks of the four GANs. Images are [B, 3, size, size], centred by `Gan.centred`."""

import copy
import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from encoders.attention import masked_softmax
from encoders.gan.losses import condition_divergence

NOISE, TEXT, CONDITION, STYLE, EMBEDDING = 32, 64, 16, 256, 128


@dataclass(frozen=True)
class GanArchitecture:
    model: str
    words: int
    size: int
    channels: int  # at half the image's side; they double with each halving, up to eight times this
    stages: int = 1
    spectral_norm: bool = True

    def widths(self, size: int) -> list[int]:
        """The channels at each side from half of `size` down to 4."""
        return [self.channels * min(2**n, 8) for n in range(int(math.log2(size)) - 2)]


class Text(NamedTuple):
    words: Tensor  # [B, L, TEXT]
    sentence: Tensor  # [B, TEXT]
    mask: Tensor  # [B, L]

    def detach(self) -> "Text":
        return Text(*(each.detach() for each in self))


class TextEncoder(nn.Module):
    def __init__(self, words: int) -> None:
        super().__init__()
        self.words = nn.Embedding(words, TEXT // 2, 0)
        self.gru = nn.GRU(TEXT // 2, TEXT // 2, batch_first=True, bidirectional=True)

    def forward(self, tokens: Tensor) -> Text:
        lengths = (tokens > 0).sum(1).clamp_min(1)
        states, last = self.gru(nn.utils.rnn.pack_padded_sequence(self.words(tokens), lengths.cpu(), True, False))
        words = nn.utils.rnn.pad_packed_sequence(states, True)[0]
        return Text(
            words, torch.cat(list(last), 1), torch.arange(words.shape[1], device=last.device) < lengths[:, None]
        )


class WordAttention(nn.Module):
    """Each place takes in the words that bear on it, before it is drawn larger (11)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.words = nn.Linear(TEXT, channels, bias=False)
        self.join = nn.Sequential(nn.Conv2d(2 * channels, channels, 1, bias=False), nn.BatchNorm2d(channels), nn.ReLU())

    def forward(self, hidden: Tensor, text: Text) -> Tensor:
        words, places = self.words(text.words), hidden.flatten(2).mT
        context = masked_softmax(places @ words.mT / words.shape[2] ** 0.5, text.mask[:, None]) @ words
        return hidden + self.join(torch.cat([hidden, context.mT.unflatten(2, hidden.shape[2:])], 1))


def _normalised(layer: nn.Module, channels: int, norm: type[nn.Module] = nn.BatchNorm2d) -> nn.Module:
    return nn.Sequential(layer, norm(channels), nn.ReLU(inplace=True))


class Generator(nn.Module):
    """DCGAN's. With several stages it is AttnGAN's: each later stage attends to the words and doubles the side."""

    def __init__(self, shape: GanArchitecture) -> None:
        super().__init__()
        widths, self.augmented = shape.widths(shape.size)[::-1], shape.model == "attngan"
        self.condition = nn.Linear(TEXT, 2 * CONDITION if self.augmented else CONDITION)
        self.style = nn.Sequential(
            *(_normalised(nn.Linear(each, STYLE), STYLE, nn.BatchNorm1d) for each in (NOISE + CONDITION, STYLE))
        )
        self.tint = nn.Linear(STYLE, 3)  # A flat colour is hard to draw with transposed convolutions.
        first = nn.Sequential(nn.Linear(STYLE, 16 * widths[0], bias=False), nn.Unflatten(1, (-1, 4, 4)))
        self.first = _normalised(first, widths[0])
        self.ups = nn.ModuleList(
            _normalised(nn.ConvTranspose2d(a, b, 4, 2, 1, bias=False), b) for a, b in pairwise(widths)
        )
        self.attentions = nn.ModuleList(map(WordAttention, widths[len(widths) - shape.stages : -1]))
        self.images = nn.ModuleList(nn.ConvTranspose2d(each, 3, 4, 2, 1) for each in widths[-shape.stages :])
        for each in (
            *self.images.parameters(),
            *self.tint.parameters(),
        ):  # The first images are then near the mean one.
            nn.init.normal_(each, std=0.01)

    def forward(self, noise: Tensor, text: Text) -> tuple[list[Tensor], Tensor]:
        """Each stage's images, the largest last, and the cost of the conditioning."""
        condition, cost = self.condition(text.sentence), noise.new_zeros(())
        if self.augmented:
            mean, log_variance = condition.float().chunk(2, 1)
            cost = condition_divergence(mean, log_variance)
            # Outside training the draw is made from the noise, so that samples depend on nothing else.
            draw = torch.randn_like(mean) if self.training else noise[:, :CONDITION].flip(0)
            condition = mean + draw * (log_variance / 2).exp()
        style = self.style(torch.cat([noise, condition], 1))
        tint = self.tint(style)[..., None, None] / 8
        hidden, images = self.first(style).contiguous(memory_format=torch.channels_last), []
        for stage, up in enumerate(self.ups, len(self.attentions) - len(self.ups)):
            if stage >= 0:
                images.append(self.images[stage](hidden) + tint)
                hidden = self.attentions[stage](hidden, text)
            hidden = up(hidden)
        return [*images, self.images[-1](hidden) + tint], cost


def _convolutions(widths: list[int], spectral: bool) -> nn.Sequential:
    layers = [nn.Conv2d(a, b, 4, 2, 1) for a, b in pairwise([3, *widths])]
    return nn.Sequential(*(part for each in layers for part in (_bounded(each, spectral), nn.LeakyReLU(0.2, True))))


def _bounded(layer: nn.Module, spectral: bool) -> nn.Module:
    return nn.utils.spectral_norm(layer) if spectral else layer  # The newer form cannot be pickled for DDP.


class Discriminator(nn.Module):
    """Embeds an image, and scores the embedding alone or, by projection, given a question."""

    def __init__(self, shape: GanArchitecture, size: int) -> None:
        super().__init__()
        widths, spectral = shape.widths(size), shape.spectral_norm
        self.features = _convolutions(widths, spectral)
        self.embed = _bounded(nn.Linear(16 * widths[-1], EMBEDDING), spectral)
        self.spread = _bounded(nn.Linear(widths[-1], EMBEDDING, bias=False), spectral)
        self.alone = _bounded(nn.Linear(EMBEDDING, 2), spectral)
        self.anchor = _bounded(nn.Linear(TEXT, EMBEDDING), spectral)

    def forward(self, images: Tensor, fakes: int = 0) -> Tensor:
        """The first `fakes` images are one batch and the rest another. Each is told how varied its batch is, which
        leaves a generator no gain in drawing one image over and over."""
        features = self.features(images)
        batches = [each for each in features.tensor_split([fakes]) if len(each)]
        spreads = [
            (each.float().var(0, correction=0) + 1e-6).sqrt().mean((1, 2)).expand(len(each), -1) for each in batches
        ]
        return (self.embed(features.flatten(1)) + self.spread(4 * torch.cat(spreads))).float()

    def scores(self, embedding: Tensor, sentence: Tensor) -> Tensor:
        """[B, 2]: the conditional score, and the unconditional."""
        embedding = F.leaky_relu(embedding, 0.2)
        given = (embedding * self.anchor(sentence)).sum(1, keepdim=True) / EMBEDDING**0.5
        return (self.alone(embedding) + F.pad(given, (0, 1))).float()


class Gan(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, shape: GanArchitecture) -> None:
        super().__init__()
        self.shape, self.text, self.generator = shape, TextEncoder(shape.words), Generator(shape)
        self.register_buffer("mean", torch.zeros(3, 1, 1))
        self.register_buffer("spread", torch.ones(()))
        self.averaged = copy.deepcopy(self.generator).requires_grad_(False)
        self.critics = nn.ModuleList(Discriminator(shape, shape.size >> n) for n in reversed(range(shape.stages)))
        self.matcher = None  # the image half of the DAMSM, whose text half is `text`
        if shape.model == "attngan":
            widths = shape.widths(shape.size)
            self.matcher = nn.Sequential(_convolutions(widths, False), nn.Conv2d(widths[-1], TEXT, 1), nn.Flatten(2))

    @torch.no_grad()
    def average(self, decay: float) -> None:
        pairs = zip(self.averaged.state_dict().values(), self.generator.state_dict().values(), strict=True)
        for mean, now in pairs:
            if mean.is_floating_point():
                mean.lerp_(now, 1 - decay)

    def fit_colours(self, images: Tensor) -> None:
        self.mean = images.mean((0, 2, 3))[:, None, None]
        self.spread = 2 * (images - self.mean).std().clamp_min(1e-3)

    def centred(self, images: Tensor) -> Tensor:
        """The networks see pixels less the data's mean colour, and there is no tanh. On a pale background a tanh
        saturates before any shape is learned, and the generator collapses."""
        return (images - self.mean) / self.spread

    def sample(self, tokens: Tensor, noise: Tensor) -> Tensor:
        """Pixels in [0, 1]."""
        return (self.averaged(noise, self.text(tokens))[0][-1] * self.spread + self.mean).clamp(0, 1)


def augment(images: Tensor) -> Tensor:
    """Shifts the batch by up to an eighth of the side, and blanks a square in half the images. Gradients pass."""
    count, _, side, _ = images.shape
    right, down = torch.randint(-side // 8, side // 8 + 1, (2,)).tolist()
    centres, places = torch.rand(2, count, 1, device=images.device) * side, torch.arange(side, device=images.device)
    rows, columns = (places - centres).abs() < side / 8
    blank = rows[:, :, None] & columns[:, None] & (torch.rand(count, 1, 1, device=images.device) < 0.5)
    return F.pad(images, (right, -right, down, -down)) * ~blank[:, None]

"""Multimodal compact bilinear pooling (Fukui et al., 2016): the count sketch of an outer product, by FFT.

    z = irfft(rfft(sketch(x)) * rfft(sketch(q))),  y = root(z) / |root(z)|

FFTs fail in half precision, so they always run in single.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.fft import irfft, rfft
from torch.nn import functional as F

EPSILON = 1e-4
_CHUNK = {"cpu": 1 << 20, "cuda": 1 << 26}  # numbers pooled at once; on a CPU they then stay in its cache


def signed_root(z: Tensor) -> Tensor:
    """sign(z) sqrt(|z|), shifted so that its slope at zero is finite."""
    return z / ((z.abs() + EPSILON).sqrt() + EPSILON**0.5)


class CountSketch(nn.Module):
    """Adds each input, with a fixed sign, to a fixed one of `size` outputs. Checkpoints keep both."""

    slot: Tensor
    sign: Tensor

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("slot", torch.randint(size, (width,)))
        self.register_buffer("sign", torch.randint(2, (width,)) * 2.0 - 1)

    def forward(self, x: Tensor) -> Tensor:
        x = x * self.sign
        return x.new_zeros(len(x), self.size).scatter_add_(1, self.slot.expand(len(x), -1), x)


class CompactBilinear(nn.Module):
    """dropout(y) W^T + b for each row of x with its question, where W has `out` rows.

    No tensor of rows x sketch size outlives its chunk but y itself, which is all that the backward pass keeps.
    """

    def __init__(self, x_width: int, q_width: int, size: int, out: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.of_x, self.of_q = CountSketch(x_width, size), CountSketch(q_width, size)
        self.out, self.dropout = nn.Linear(size, out), dropout
        nn.init.normal_(self.out.weight)  # Its input has length 1, not numbers of size 1.

    def sketch(self, x: Tensor, q: Tensor) -> Tensor:
        """z, for rows [N, x_width] and [N, q_width]."""
        return irfft(rfft(self.of_x(x)) * rfft(self.of_q(q)), self.of_x.size)

    def forward(self, x: Tensor, q: Tensor, owner: Tensor) -> Tensor:
        """x [N, x_width] holds no padding, and `owner` [N] is each row's row of q. A question is transformed once."""
        kind = x.device.type
        exact = self.out.weight.dtype
        matmul = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else exact
        with torch.autocast(kind, enabled=False):
            spectrum, dropout = rfft(self.of_q(q.to(exact))), self.dropout * self.training
            weight = self.out.weight.to(matmul)
            return _Pooled.apply(x.to(exact), spectrum, weight, owner, self.of_x, dropout) + self.out.bias


def _chunks(x: Tensor, size: int) -> Iterator[slice]:
    rows = max(_CHUNK.get(x.device.type, 1 << 24) // size, 1)
    return (slice(start, start + rows) for start in range(0, len(x), rows))


class _Pooled(torch.autograd.Function):
    """The norm and the dropout's scale are applied after the matrix product, where a row is short."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, spectrum: Tensor, weight: Tensor, owner: Tensor, sketch: CountSketch, dropout: float
    ) -> Tensor:
        size, kept = sketch.size, round(256 * (1 - dropout))
        roots, scale = x.new_empty(len(x), size), x.new_empty(len(x), 1)
        # Random numbers cost more than the FFTs, so masks are windows, at random places, of one random row.
        noise = (torch.rand(2 * size + 4096, device=x.device) * 256 < kept).to(weight.dtype).unfold(0, size, 1)
        windows = torch.randint(len(noise), (len(x),), device=x.device) if dropout else None
        out = x.new_empty(len(x), len(weight))
        for rows in _chunks(x, size):
            z = irfft(rfft(sketch(x[rows])).mul_(spectrum.index_select(0, owner[rows])), size)
            root = torch.div(z, z.abs().add_(EPSILON).sqrt_().add_(EPSILON**0.5), out=roots[rows])
            scale[rows] = torch.linalg.vector_norm(root, dim=1, keepdim=True).clamp_min_(1e-3).reciprocal_()
            root = root.to(weight.dtype)
            out[rows] = F.linear(root if windows is None else noise[windows[rows]].mul_(root), weight)
        ctx.sketch, ctx.noise, ctx.windows, ctx.gain = sketch, noise, windows, 256 / kept
        ctx.save_for_backward(x, spectrum, weight, owner, roots, scale, out.mul_(scale * ctx.gain))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, spectrum, weight, owner, roots, scale, out = ctx.saved_tensors
        sketch, size = ctx.sketch, ctx.sketch.size
        along = (grad * out).sum(1, keepdim=True) * scale.square() * (scale < 999.99)  # what the norm takes back
        grad = (grad * (scale * ctx.gain)).to(weight.dtype)
        of_weight, of_spectrum = torch.zeros_like(weight, dtype=x.dtype), torch.zeros_like(spectrum)
        of_x = torch.empty_like(x) if ctx.needs_input_grad[0] else None
        for rows in _chunks(x, size):
            root, back = roots[rows], grad[rows] @ weight
            seen = root.to(weight.dtype)
            if ctx.windows is not None:
                mask = ctx.noise[ctx.windows[rows]]
                back, seen = back.mul_(mask), mask.mul_(seen)
            if weight.dtype == x.dtype:
                of_weight.addmm_(grad[rows].T, seen)
            else:
                of_weight += grad[rows].T @ seen
            back = back.to(x.dtype).addcmul_(root, along[rows], value=-1)
            back = rfft(back.div_(root.abs().add_(EPSILON**0.5)))  # The root's slope is half of this one's.
            part = rfft(sketch(x[rows])).conj_physical_().mul_(back)
            torch.view_as_real(of_spectrum).index_add_(0, owner[rows], torch.view_as_real(part))
            if of_x is not None:
                back = irfft(back.mul_(spectrum.index_select(0, owner[rows]).conj_physical_()), size)
                of_x[rows] = back.index_select(1, sketch.slot) * (sketch.sign / 2)
        of_spectrum[:, 1 : (size + 1) // 2] *= 2  # These frequencies stand for their mirror images too.
        return of_x, of_spectrum / (2 * size), of_weight.to(weight.dtype), None, None, None

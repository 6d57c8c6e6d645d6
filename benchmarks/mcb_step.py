"""A training step of `mcb` under the thesis preset, on 36 x 2048 regions with a sketch of 16,000.

The baseline is the same model with the pooling in plain PyTorch: the question tiled over the regions, and autograd
through the sketches, the FFTs, the root, the norm and the dropout. Each runs in a process of its own.
"""

import multiprocessing
import resource
from types import SimpleNamespace

import psutil
import torch
from common import arguments, report, timed
from torch.nn import functional as F

from encoders.vqa.mcb import signed_root
from encoders.vqa.model import VqaArchitecture, VqaModel


def plain(pooling):
    def forward(x, q, owner):
        pooled = F.normalize(signed_root(pooling.sketch(x, q[owner])))
        return pooling.out(F.dropout(pooled, pooling.dropout))

    return forward


def measure(baseline, size):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    before = psutil.Process().memory_info().rss
    model = VqaModel(VqaArchitecture("mcb", 14_000, 300, 2048, 3129, 512, dropout=0.5, pooling_dropout=0.1)).to(device)
    if baseline:
        model.pooling.forward = plain(model.pooling)
    optimizer = torch.optim.Adamax(model.parameters())
    with torch.device(device):
        regions, mask = torch.rand(size, 36, 2048), torch.ones(size, 36, dtype=torch.bool)
        batch = SimpleNamespace(question=torch.randint(1, 14_000, (size, 8)), regions=regions, region_mask=mask)
        target = torch.rand(size, 3129)

    def step():
        optimizer.zero_grad()
        loss = F.binary_cross_entropy_with_logits(model(batch)[0], target)
        loss.backward()
        optimizer.step()
        return loss.item()

    seconds = min([timed(step)[0] for _ in range(4)][1:])
    held = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before
    return size / seconds, (torch.cuda.max_memory_allocated() if device == "cuda" else held) / 1e9


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--batch-size", type=int, default=128)
    size = parser.parse_args().batch_size
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for work, baseline in (("mcb", False), ("baseline: plain PyTorch", True)):
            speed, memory = pool.apply(measure, (baseline, size))
            report(work, questions_per_s=speed, peak_gb=memory, batch_size=size)

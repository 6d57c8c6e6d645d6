"""Seconds of training until TransE reaches a validation MRR, for us and three other libraries.

Every library gets the same grid of settings. A try is dropped once it has taken longer than the best so far, and all
are scored by one evaluator, whose time is not counted.
"""

import itertools
from pathlib import Path

import torch
from common import arguments, report, timed
from embed_peers import PEERS

import training
from training.embed.algebra import tables_of
from training.embed.experiment import embed_settings
from training.embed.fit import Fit

parser = arguments(
    __doc__, folder="holds train.txt.gz, valid.txt.gz and test.txt.gz", target="the validation MRR to reach"
)
parser.add_argument("--limit", type=float, default=30, help="the most seconds of training for one try")
args = parser.parse_args()
data = training.triples_from_files(*(Path(args.folder, f"{split}.txt.gz") for split in ("train", "valid", "test")))
train, target = torch.from_numpy(data.splits["train"]), float(args.target)
DIM, BATCH = 64, 1024
GRID = list(
    itertools.product(("crossentropy", 0.5), (0.1, 0.3), (8, 32))
)  # the loss or its margin, the rate, negatives
scorer = Fit(data, embed_settings("default", {"dim": DIM}), device="cpu")


class Ours:
    def __init__(self, entities, relations, dim, negatives, batch_size, rate, loss):
        options = {"normalise": False, "scale": 1} if loss == "crossentropy" else {"loss": "margin", "margin": loss}
        # Negatives are shared, so more of them cost little.
        options |= {
            "dim": dim,
            "negatives": 8 * negatives,
            "chunk": 256,
            "batch_size": batch_size,
            "learning_rate": rate,
            "decay": False,
        }
        self.trainer = Fit(data, embed_settings("default", options), device="cpu").trainer

    def epoch(self, triples):
        self.trainer.epoch(0, 1, lambda _: None)

    def vectors(self):
        return self.trainer.entities, self.trainer.relations


def mrr(trainer):
    for table, vectors in zip(tables_of(scorer.model), trainer.vectors(), strict=True):
        table.copy_(vectors.detach())
    return scorer.ranker.evaluate("valid", 1000)["mrr"]


for name, library in ({"conceptdialog": Ours} | PEERS).items():
    best, chosen, highest = args.limit, None, 0.0
    for loss, rate, negatives in GRID:
        torch.manual_seed(0)
        trainer, seconds = library(len(data.entities), len(data.relations), DIM, negatives, BATCH, rate, loss), 0.0
        while (seconds := seconds + timed(trainer.epoch, train)[0]) < best:
            highest = max(highest, score := mrr(trainer))
            if score >= target:
                best, chosen = seconds, {"loss": loss, "rate": rate, "negatives": negatives}
    report(
        f"{name}: to validation MRR {target}",
        seconds=best if chosen else f"over {best}",
        settings=chosen,
        highest_mrr=highest,
    )

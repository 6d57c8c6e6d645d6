"""Importing bottom-up TSV of 36 x 2048 regions at two sizes, and reading random batches of them.

The baseline for the import is the reader that such files come with: the csv module, base64, and a dict in memory.
"""

import base64
import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
import torch
from common import arguments, command, report, timed

from kg.common.tables import Table
from kg.questions import Question
from loaders import VQA

parser = arguments(__doc__)
parser.add_argument("--images", type=int, default=1000, help="the smaller size; the larger is ten times this")
args = parser.parse_args()
scratch, rng = tempfile.TemporaryDirectory(), np.random.default_rng(0)
home, tsv = Path(scratch.name), Path(scratch.name, "regions.tsv")
boxes, *rows = (base64.b64encode(rng.random(36 * n, np.float32)).decode() for n in (4, *[2048] * 16))


def baseline():
    csv.field_size_limit(sys.maxsize)
    with tsv.open() as file:
        lines = csv.reader(file, delimiter="\t")
        return {row[0]: np.frombuffer(base64.b64decode(row[5]), np.float32).reshape(36, -1) for row in lines}


for count in (args.images, 10 * args.images):
    with tsv.open("w") as file:
        file.writelines(f"{n}\t640\t480\t36\t{boxes}\t{rows[n % 16]}\n" for n in range(count))
    seconds, memory = command("features", "import", tsv, "--name", "t", "--replace", home=home)
    report("kg features import, the whole process", images=count, images_per_s=count / seconds, peak_gb=memory)
    if count == args.images:
        report("baseline: csv and base64, storing nothing", images_per_s=count / timed(baseline)[0])

data = VQA([Question(n, n % count, "what is it") for n in range(40_000)], Table(home / "features" / "t"))
for workers in (0, 1, 2, 4):
    batches = iter(data.loader(64, shuffle=True, num_workers=workers, generator=torch.Generator().manual_seed(0)))
    next(batches)
    seconds, _ = timed(lambda batches=batches: [len(next(batches).regions) for _ in range(300)])
    anonymous = [
        sum(each.anonymous for each in process.memory_maps()) / 1e9
        for process in psutil.Process().children() or [psutil.Process()]
    ]
    report(
        "random batches of 64, as float32", workers=workers, images_per_s=64 * 300 / seconds, private_gb=max(anonymous)
    )
    del batches

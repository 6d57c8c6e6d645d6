"""Training speed of each KBGN, thesis preset, loading included: real dialogs and subgraphs, random 36 x 2048 regions.

The baseline is kbgn-gcn by the written-out equations of tests/, with torch's LSTM on every option.
"""

import sys
import tempfile
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np
import torch
from common import arguments, report, timed

import kg
from encoders.dialog.geometry import box_edges
from encoders.dialog.model import MODELS, Architecture, DialogModel
from encoders.knowledge import GraphSizes
from kg.common.tables import Table, write_table
from loaders import GraphBatcher, VisDial
from training.dialog.settings import PRESETS
from training.dialog.task import DialogTask
from training.inference import on_device
from training.inputs.knowledge import message_types

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.encoders import written_out

parser = arguments(__doc__, dialogs="a VisDial file")
for name, default in (("--batch-size", 4), ("--steps", 5), ("--workers", 0)):
    parser.add_argument(name, type=int, default=default)
args = parser.parse_args()
settings, rng = PRESETS["thesis"], np.random.default_rng(0)
scratch = tempfile.TemporaryDirectory()
with write_table(Path(scratch.name, "regions"), "regions", "random") as writer:
    for dialog in kg.read_dialogs(args.dialogs):
        corners = rng.random((36, 2), np.float32) / 2
        values = rng.random((36, 2048), np.float32).astype(np.float16)
        writer.append_group(str(dialog.image_id), values=values, boxes=np.hstack([corners, corners + 0.4]))
graphs = GraphBatcher(kg.connect().pin())
data = VisDial(args.dialogs, Table(Path(scratch.name, "regions")), graphs=graphs)
graphs.subgraphs.warm(data.dialogs)
device = "cuda" if torch.cuda.is_available() else "cpu"


def make_task(name):
    chosen = msgspec.structs.replace(settings, model=name).resolved()
    pin, width = graphs.subgraphs.pin, graphs.vectors.info.dim
    shape = Architecture(
        name,
        11_000,  # VisDial's vocabulary
        settings.word_width + 300 * (name == "kbgn-numberbatch"),
        2048,
        width if chosen.gnn_name() else 0,
        *(settings.width, settings.layers, settings.dropout, settings.knowledge_dropout),
        boxes=True,
        edge_types=message_types(pin, chosen.gnn_relations),
        graph=GraphSizes(width, settings.width, len(pin.edge_types()), width),
    )
    return DialogTask(DialogModel(shape), chosen, data, data).to(device)


def read(lstm, tokens):
    lengths = (tokens > 0).sum(1).clamp_min(1)
    return lstm(torch.nn.utils.rnn.pack_padded_sequence(model.words(tokens), lengths, True, False))[1][0][-1]


def written_out_loss(batch):
    rounds, losses = iter(batch.graphs.to_data_list()), []
    for b in range(len(batch.index)):
        questions, turns = read(task.lstms[0], batch.questions[b]), read(task.lstms[1], batch.history[b])
        options = read(task.lstms[2], task.answer_tokens[batch.options[b].flatten()].long()).view(
            len(questions), 100, -1
        )
        regions, edges = model.region(batch.regions[b]), box_edges(batch.boxes[b, None])[0]
        for t, (q, graph) in enumerate(zip(questions, rounds, strict=False)):
            facts = written_out.knowledge("gcn", model.gnn, q, graph, model.shape.edge_types)
            context = written_out.kbgn(model.kbgn, q, regions, turns[: t + 1], facts, edges)
            losses.append(torch.nn.functional.cross_entropy(options[t] @ context, batch.target[b, t]))
    return torch.stack(losses).mean()


def measure(work, task, loss, size, count):
    optimizer, batches = task.optimizer(), iter(data.loader(size, shuffle=True, num_workers=args.workers))

    def steps(count):
        for batch in islice(batches, count):
            optimizer.zero_grad()
            loss(on_device(batch, device)).backward()
            norm = torch.nn.utils.clip_grad_norm_(task.parameters(), 5.0)
            optimizer.step()
        return float(norm)

    steps(1)
    memory = {"gpu_gb": torch.cuda.max_memory_allocated() / 1e9} if device == "cuda" else {}
    report(work, dialogs_per_s=size * count / timed(steps, count)[0], batch_size=size, **memory)


for name in (name for name in MODELS if name.startswith("kbgn")):
    task = make_task(name)
    measure(name, task, lambda batch, task=task: torch.div(*task.loss(batch)), args.batch_size, args.steps)

task = make_task("kbgn-gcn")
model, sizes = task.model, (settings.word_width, settings.width, settings.layers)
task.lstms = torch.nn.ModuleList(torch.nn.LSTM(*sizes, batch_first=True) for _ in range(3))
if device == "cpu":
    measure("baseline: kbgn-gcn written out", task, written_out_loss, 1, 2)

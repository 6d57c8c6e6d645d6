"""Training speed of kbgn-gcn, thesis preset, loading included: real dialogs and subgraphs, random 36 x 2048 regions.

The baseline is the same model by the written-out equations of tests/, with torch's LSTM on every option.
"""

import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from common import arguments, report, timed
from encoders.geometry import box_edges

import kg
from encoders.dialog import Architecture, DialogModel
from kg.common.tables import Table, write_table
from loaders import GraphBatcher, VisDial
from training.dialog.evaluate import message_types
from training.dialog.settings import PRESETS
from training.dialog.task import DialogTask

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.encoders import written_out

args = arguments(__doc__, dialogs="a VisDial file").parse_args()
settings, rng = PRESETS["thesis"], np.random.default_rng(0)
scratch = tempfile.TemporaryDirectory()
with write_table(Path(scratch.name, "regions"), "regions", "random") as writer:
    for dialog in kg.read_dialogs(args.dialogs):
        corners = rng.random((36, 2), np.float32) / 2
        values = rng.random((36, 2048), np.float32).astype(np.float16)
        writer.append_group(str(dialog.image_id), values=values, boxes=np.hstack([corners, corners + 0.4]))
graphs = GraphBatcher(kg.connect().pin())
data = VisDial(args.dialogs, Table(Path(scratch.name, "regions")), graphs=graphs)
types = message_types(graphs.subgraphs.pin, settings.gnn_relations)
sizes = (
    11_000,
    settings.word_width,
    2048,
    graphs.vectors.info.dim,
    settings.width,
    settings.layers,
)  # VisDial's vocabulary
model = DialogModel(
    Architecture("kbgn-gcn", *sizes, settings.dropout, settings.knowledge_dropout, boxes=True, edge_types=types)
)
task = DialogTask(model, settings, data)
task.lstms = torch.nn.ModuleList(
    torch.nn.LSTM(settings.word_width, settings.width, settings.layers, batch_first=True) for _ in range(3)
)
optimizer = task.optimizer()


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
            seen = graph.edge_index[:, torch.isin(graph.edge_type, torch.tensor(types))]
            facts = written_out.gcn(model.gnn, q, graph.x, seen, graph.is_seed.nonzero()[:, 0])
            context = written_out.kbgn(model.kbgn, q, regions, turns[: t + 1], facts, edges)
            losses.append(torch.nn.functional.cross_entropy(options[t] @ context, batch.target[b, t]))
    return torch.stack(losses).mean()


def steps(loss, batches, count):
    for batch in islice(batches, count):
        optimizer.zero_grad()
        loss(batch).backward()
        torch.nn.utils.clip_grad_norm_(task.parameters(), 5.0)
        optimizer.step()


for work, loss, size, count in (
    ("kbgn-gcn, thesis preset", task.loss, settings.batch_size, 20),
    ("baseline: written out", written_out_loss, 1, 3),
):
    batches = iter(data.loader(size, shuffle=True))
    steps(loss, batches, 1)
    report(work, dialogs_per_s=size * count / timed(steps, loss, batches, count)[0], batch_size=size)

"""TransE with 100 dimensions and 32 negatives on the graph in KG_HOME: training, ranking and putting it to use."""

import threading
import time

import torch
from common import arguments, peak_memory, report, timed
from embed_peers import PEERS
from pykeen.evaluation import RankBasedEvaluator

import kg
import training
from training.embed.experiment import embed_settings
from training.embed.fit import Fit

parser = arguments(__doc__)
parser.add_argument("--use", action="store_true", help="also time `kg embed use`, which changes the active embedding")
args = parser.parse_args()
graph = kg.connect()

with peak_memory() as peak:
    data = training.triples_from_graph(graph)
    fit = Fit(data, embed_settings("default", {"dim": 100, "negatives": 32}), device="cpu")
    seconds, _ = timed(fit.trainer.epoch, 0, 1, lambda _: None)
    train = torch.from_numpy(data.splits["train"])
    ours = len(train) / seconds
    ranking = 1000 / timed(fit.ranker.ranks, data.splits["test"][:1000])[0]
report("training", triples_per_s=ours, peak_gb=peak["gb"], triples=len(train), entities=len(data.entities))
report("filtered ranking", triples_per_s=ranking)

test, known = torch.from_numpy(data.splits["test"][:8]), [train, torch.from_numpy(data.splits["valid"])]
seconds, _ = timed(
    RankBasedEvaluator().evaluate, fit.model, test, additional_filter_triples=known, batch_size=2, use_tqdm=False
)
report("PyKEEN: filtered ranking", triples_per_s=len(test) / seconds, ours_is_times=ranking * seconds / len(test))

for name, peer in PEERS.items():  # Dense gradients cost the same for any batch, so large batches suit them best.
    trainer = peer(len(data.entities), len(data.relations), 100, 32, 4096 if name == "PyG" else 32_768, 0.1)
    trainer.epoch(train[torch.randint(len(train), (4096,))])
    speed = 65_536 / timed(trainer.epoch, train[torch.randint(len(train), (65_536,))])[0]
    report(f"{name}: training", triples_per_s=speed, ours_is_times=ours / speed)
    del trainer

if args.use:
    from kg.embeddings.files import EmbeddingInfo
    from training.embed.models import vectors_of

    tables = zip((data.entities, data.relations), (each.numpy() for each in vectors_of(fit.model, False)), strict=True)
    info = EmbeddingInfo(
        name=f"benchmark-{time.time():.0f}", model="TransE", fingerprint=data.fingerprint, data=data.origin, settings={}
    )
    embedding, started = graph.embeddings.save(info, *tables).info.id, time.perf_counter()
    using = threading.Thread(target=graph.use_embedding, args=[embedding])
    using.start()
    while using.is_alive() and graph.default_embedding() != embedding:
        time.sleep(0.5)
    graph.subgraph(kg.Dialog("a dog in a park", ["is it sunny"]))
    report("kg embed use, until a subgraph is built", seconds=time.perf_counter() - started)
    using.join()
    report("kg embed use, until the vectors are written too", seconds=time.perf_counter() - started)

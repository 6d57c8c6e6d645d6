"""Every feature through the command line, Python and HTTP, with peak memory, in a new KG_HOME for each size.

A size is a dump and a number of copies of the dialogs and the questions. Jobs of seconds or more are thin wrappers of
their Python calls, so only the command is timed. Trainings are one short epoch, and show what surrounds the steps.
The embedding is of the English concepts, as the dialogs are English.
"""

import json
import os
import tempfile
from pathlib import Path

import requests
from common import arguments, command, latencies, peak_memory, report, serving, timed

import kg
import training
from kg.common.files import read_json
from loaders import FeatureStore, GraphBatcher, VisDial

parser = arguments(
    __doc__,
    dialogs="a VisDial file",
    questions="VQA questions",
    annotations="their annotations",
    regions="a TSV with the images of both",
    asked="a few more questions",
    photographs="a folder or zip with their images",
)
parser.add_argument("--size", nargs=2, action="append", metavar=("DUMP", "COPIES"), required=True)
parser.add_argument("--language", default="en", help="or all")
args = parser.parse_args()
os.environ.pop("NEO4J_URI", None)
TERMS = "dog cat piano kitchen bicycle river teacher apple window guitar".split()  # noqa: SIM905
# Each query's command, Python call and route.
QUERIES = {
    "edges": (["edges", "dog"], lambda g, t: g.edges(t), "/api/edges?term={}"),
    "path": (["path", "dog", "piano"], lambda g, t: g.paths(t, "ocean"), "/api/paths?start={}&end=ocean"),
    "ancestors": (["ancestors", "dog"], lambda g, t: g.ancestors(t), "/api/ancestors?term={}"),
    "common": (["common", "dog", "cat"], lambda g, t: g.common_neighbours(t, "house"), "/api/common?a={}&b=house"),
    "search": (["search", "do"], lambda g, t: g.search(t[:3]), "/api/search?prefix={}"),
    "related": (["related", "dog"], lambda g, t: g.related(t), "/related/c/en/{}"),
    "ground": (["ground", "two hot dogs"], lambda g, t: g.ground(f"a red {t}"), "/api/ground?text=a+blue+{}"),
    "cypher": (["cypher", "RETURN 1"], lambda g, t: g.cypher("RETURN $t", {"t": t}), None),
}


def copied(folder, copies):
    """The copies differ in a caption or a question, so that none shares another's subgraphs."""
    dialogs = read_json(args.dialogs, dict)
    own = dialogs["data"]["dialogs"]
    for name, part in (
        ("few", own[:100]),
        ("dialogs", [d | {"caption": f"{d['caption']} {n}"} for n in range(copies) for d in own]),
    ):
        (folder / f"{name}.json").write_text(json.dumps({"data": dialogs["data"] | {"dialogs": part}}))
    for kind in ("questions", "annotations"):
        items = read_json(getattr(args, kind), dict)[kind]
        many = [each | {"question_id": f"{each['question_id']}-{n}"} for n in range(copies) for each in items]
        (folder / f"{kind}.json").write_text(json.dumps({kind: many}))
    return len(own) * copies, len(many)


def measure(dump, copies, folder):
    size = dict(zip(("dialogs", "questions"), copied(folder, copies), strict=True))
    report("size", dump=Path(dump).name, **size)
    dialogs, few, vqa = (
        folder / "dialogs.json",
        folder / "few.json",
        [folder / f"{k}.json" for k in ("questions", "annotations")],
    )

    def cli(name, *words):
        seconds, memory = command(*name.split(), *words)
        report(f"kg {name}", seconds=seconds, peak_gb=memory)

    cli("--help")
    cli("load", dump, "--language", args.language)
    cli("info")
    cli("embed train", "--epochs", 1, "--language", "en", "--name", "e")
    graph = kg.connect()
    with serving() as site, requests.Session() as session:
        for name, (words, call, route) in QUERIES.items():
            call(graph, "horse")
            found = {"python_ms": latencies(lambda t, call=call: call(graph, t), TERMS)["median_ms"]}
            if route:
                found["http_ms"] = latencies(
                    lambda t, r=route: session.get(site + r.format(t)).raise_for_status(), TERMS
                )["median_ms"]
            seconds, memory = command(*words)
            report(name, cli_ms=1000 * seconds, cli_gb=memory, **found)
        graph.subgraph(kg.Dialog("a horse", ["is it brown"]))
        posted = latencies(
            lambda t: session.post(
                f"{site}/api/subgraph", json={"question": f"is the {t} in a park"}
            ).raise_for_status(),
            TERMS,
        )
        called = latencies(lambda t: graph.subgraph(kg.Dialog(f"a {t}", ["is it on a table"])), TERMS)
        seconds, memory = command("subgraph", "--question", "is the dog on a beach")
        report(
            "subgraph", cli_ms=1000 * seconds, cli_gb=memory, python_ms=called["median_ms"], http_ms=posted["median_ms"]
        )
    cli("embed predict", "dog", "IsA", "?")
    cli("embed evaluate", "--sample", 200)
    cli("embed export", "e", folder / "e.safetensors")
    cli("embed import", folder / "e.safetensors")
    cli("export", folder / "facts.csv", "--relation", "UsedFor")
    cli("features import", args.regions, "--name", "regions")
    with peak_memory() as peak:
        seconds, data = timed(VisDial, dialogs, FeatureStore().open("regions"), graphs=GraphBatcher(graph.pin()))
        first, _ = timed(next, iter(data.loader(32, shuffle=True)))
    report("VisDial in Python, empty cache", opening_s=seconds, first_batch_s=first, peak_gb=peak["gb"])
    del data
    cli("cache clear")
    cli("cache warm", dialogs)
    cli("cache export", folder / "bundle", few)
    cli("cache import", folder / "bundle")
    short = "--features", "regions", "--preset", "small", "--epochs", 1
    cli("train dialog", "--train", few, "--val", few, *short, "--out", folder / "dialog")
    cli("evaluate", folder / "dialog")
    cli("predict", folder / "dialog", "--data", few, "--out", folder / "ranks.json")
    cli("train vqa", "--train", args.questions, args.annotations, "--val", *vqa, *short, "--out", folder / "vqa")
    cli("chat", folder / "vqa", training.open_run(folder / "vqa").regions().keys[0], "--question", "what is it")
    cli("report", folder / "dialog", folder / "vqa", "e", "--out", folder / "report.html")
    cli("train gan", "--train", args.asked, "--images", args.photographs, *short[2:], "--out", folder / "gan")
    cli("features extract", args.photographs, "--encoder", folder / "gan", "--name", "drawn")
    (folder / "own.csv").write_text("guide dog,UsedFor,finding the way\n")
    cli("load --add", folder / "own.csv")


for dump, copies in args.size:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KG_HOME"] = f"{scratch}/home"
        try:
            measure(dump, int(copies), Path(scratch))
        finally:
            kg.connect().server.stop()

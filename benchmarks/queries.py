"""Ad-hoc queries through Python, the shell and HTTP, on the graph in KG_HOME. Terms come from real dialogs."""

import asyncio
import json
import random
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote, urlsplit

from common import arguments, latencies, report, timed

import kg

parser = arguments(__doc__, dialogs="a VisDial file")
parser.add_argument("--lite", metavar="PYTHON", help="a Python with conceptnet-lite, to time on the same terms")
parser.add_argument("--lite-db", metavar="FILE", help="its database, made by lite.py")
args = parser.parse_args()
graph, rng = kg.connect(), random.Random(1)
terms = sorted(
    {uri for dialog in kg.read_dialogs(args.dialogs) for uri in graph.ground(". ".join(dialog.utterances())).concepts}
)
rng.shuffle(terms)
hub = graph.cypher("MATCH (c:Concept) RETURN c.uri AS uri ORDER BY c.degree DESC LIMIT 1")[0]["uri"]
rare = [row["uri"] for row in graph.cypher("MATCH (c:Concept) WHERE c.id % 5000 = 7 RETURN c.uri AS uri")]

report("first page of edges, first 500 queries", **latencies(graph.edges, terms[:500]))
latencies(graph.edges, terms[500:2000] * 3)
report("first page of edges, new terms after 5,000 queries", **latencies(graph.edges, terms[2000:]))
report("first page of the largest hub", total=graph.edges(hub).total, **latencies(graph.edges, [hub] * 30))
report("edges of many terms in one call", terms_per_s=len(terms) / timed(graph.edges_of_many, terms)[0])
for name, firsts, seconds in (
    ("dialog words", terms[:300], terms[300:600]),
    ("rare terms", rare[:100], rare[100:200]),
    ("a hub and a rare term", [hub] * 30, rare[:30]),
):
    report(f"five best paths, {name}", **latencies(lambda pair: graph.paths(*pair), zip(firsts, seconds, strict=False)))
report("ancestors", **latencies(graph.ancestors, terms[:100]))
report("common neighbours", **latencies(lambda n: graph.common_neighbours(terms[n], terms[n + 1]), range(100)))
report("search by prefix", **latencies(graph.search, [uri[:9] for uri in terms[:100]]))
if graph.info()["embedding"]:
    linked = [uri for uri in terms[:60] if graph.edges(uri, relation="RelatedTo,IsA").total]
    report("nearest terms, exact", **latencies(graph.related, linked))

command = Path(sys.executable).with_name("kg")
report(
    "kg edges dog, whole process",
    **latencies(lambda _: subprocess.run([command, "edges", "dog"], capture_output=True, check=True), range(15)),
)


async def client(address, paths):
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    errors = 0
    for path in paths:
        writer.write(f"GET {quote(path)} HTTP/1.1\r\nHost: {address.netloc}\r\n\r\n".encode())
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(head.split(b"content-length: ")[1].split(b"\r\n")[0]))
        errors += not head.startswith(b"HTTP/1.1 200") or b'"error":{' in body
    writer.close()
    return errors


async def clients(address, paths):
    return sum(await asyncio.gather(*(client(address, paths[n::16]) for n in range(16))))


with subprocess.Popen([command, "serve", "--port", "0", "--json"], stdout=subprocess.PIPE) as server:
    try:
        address = urlsplit(json.loads(server.stdout.readline())["url"])
        asyncio.run(clients(address, rare))
        seconds, errors = timed(asyncio.run, clients(address, terms))
        report(
            "HTTP lookups from 16 clients, no term twice", per_s=len(terms) / seconds, errors=errors, count=len(terms)
        )
    finally:
        server.terminate()

if args.lite:
    script = Path(__file__).with_name("lite.py")
    subprocess.run([args.lite, script, args.lite_db], input="\n".join([hub, *terms[2000:2200]]), text=True, check=True)

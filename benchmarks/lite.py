"""conceptnet-lite on the same rows, run by a Python that has it.

With a plain dump, builds the database. Without, times a page of 20 edges with its total for each URI on stdin,
of which the first is the largest hub.
"""

import sys

import conceptnet_lite
from common import arguments, latencies, report, timed
from conceptnet_lite.db import load_dump_to_db

parser = arguments(__doc__, database="its SQLite file")
parser.add_argument("--dump")
args = parser.parse_args()


def page(uri):
    concepts = conceptnet_lite.Label.get(text=uri.split("/")[3], language="en").concepts
    edges = sorted(conceptnet_lite.edges_for(concepts), key=lambda edge: -edge.etc["weight"])
    return len(edges), [(edge.start.uri, edge.relation.name, edge.end.uri) for edge in edges[:20]]


if args.dump:
    report("conceptnet-lite: load", seconds=timed(load_dump_to_db, args.dump, args.database, delete_dump=False)[0])
else:
    conceptnet_lite.connect(args.database, db_download_url=None)
    hub, *terms = sys.stdin.read().split()
    report("conceptnet-lite: first page of edges", **latencies(page, terms))
    report("conceptnet-lite: first page of the largest hub", **latencies(page, [hub] * 3))

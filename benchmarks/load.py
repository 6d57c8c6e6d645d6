"""From a dump to the first answer, on our own server in an empty KG_HOME. It leaves the graph loaded."""

from common import arguments, peak_memory, report, timed

import kg
from kg.server.jars import class_path

parser = arguments(__doc__, dump="a ConceptNet dump")
parser.add_argument("--embed", action="store_true", help="also time `kg embed train`, which the other benchmarks need")
args = parser.parse_args()
graph = kg.connect()
class_path()  # The download is not timed.

with peak_memory() as peak:
    seconds, (loaded, _) = timed(lambda: (graph.load(args.dump), graph.edges("dog")))
report("dump to first query", seconds=seconds, peak_gb=peak["gb"], **loaded)

if args.embed:
    import training

    seconds, embedding = timed(lambda: training.train_embedding(graph=graph))
    report("kg embed train, until in use with its vectors", seconds=seconds, test_mrr=embedding.info.metrics["mrr"])

"""Loading into our own server: an offline import into a new store, which then takes the old one's place."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from kg import state as states
from kg.load.assertions import Tables
from kg.server.database import Database
from kg.server.managed import ManagedServer
from kg.state import State
from kg.view.sync import checksum

CREATE_INDEX = "CREATE INDEX kg_concept_uri IF NOT EXISTS FOR (c:Concept) ON (c.uri)"
AWAIT_INDEXES = "CALL db.awaitIndexes(36000)"

# Neo4j keeps properties in a chain, in this order. Those that queries read for every edge come first.
_HEADERS = {
    "start": ":START_ID",
    "end": ":END_ID",
    "type": ":TYPE",
    "triple": "triple:long",
    "weight": "weight:double",
    "row": "row:int",
}
_SMALL = 200_000  # assertions; below this the import is over before Java's optimising compiler would pay


def load_bulk(server: ManagedServer, tables: Tables, state: State) -> str:
    """Returns the new database's bookmark from before any other client could write to it."""
    with server.replacement() as store, ThreadPoolExecutor(1) as pool:
        password = pool.submit(store.set_password)
        folder = store.folder / "import"
        folder.mkdir()
        tables.concepts.select(pl.col("id").alias(":ID"), pl.all()).rename(
            {"id": "id:int", "degree": "degree:int"}
        ).write_csv(folder / "concepts.csv")
        rows = tables.assertions.select(*_HEADERS, pl.exclude(_HEADERS)).rename(_HEADERS)
        rows.write_csv(folder / "assertions.csv")
        text = pl.concat(
            [tables.concepts["uri"], *(c.unique().cast(pl.String) for c in rows if c.dtype == pl.Categorical)]
        )
        multiline = text.str.contains(r"[\r\n]").any()
        store.admin(
            *("database", "import", "full", "neo4j"),
            "--nodes=Concept=import/concepts.csv",
            "--relationships=import/assertions.csv",
            "--id-type=actual",
            "--max-off-heap-memory=1500m",
            "--legacy-style-quoting=false",
            f"--multiline-fields={str(multiline).lower()}",
            quick=len(rows) < _SMALL,
        )
        shutil.rmtree(folder)
        password.result()
        endpoint = store.start()
        db = Database(lambda: endpoint)
        db.write(CREATE_INDEX)
        db.write(AWAIT_INDEXES)
        states.update(db, **states.properties(state) | {"checksum": checksum(db)})
        return states.read_node(db)[1]

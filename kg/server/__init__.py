"""Neo4j: running our own, and talking to any."""

"""From users' files to a graph in Neo4j."""

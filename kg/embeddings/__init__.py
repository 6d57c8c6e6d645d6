"""Trained embeddings: their files, their scores and their life in Neo4j."""

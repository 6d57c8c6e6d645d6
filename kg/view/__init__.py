"""The merged view that subgraphs and embeddings see, and keeping it true to the facts."""

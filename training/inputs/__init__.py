"""What a model reads beside its data files: regions, words, subgraphs, and a GNN of the user's own."""

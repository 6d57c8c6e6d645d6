"""Grounding, per-round subgraphs and their cache."""

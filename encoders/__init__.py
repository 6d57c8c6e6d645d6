"""Torch modules and nothing else: no files, no server, no training loop."""

"""Plumbing that every package shares: files, progress, stored tables."""

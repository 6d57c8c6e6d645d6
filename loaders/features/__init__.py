"""The feature store, with its importers and extractors."""

"""`kg report`: pages that need no network."""

"""VQA: its files, its rules for answers, and batches."""

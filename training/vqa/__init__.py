"""VQA: settings, the training task, metrics and trained runs."""

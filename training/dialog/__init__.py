"""Visual Dialog: settings, the training task, metrics and evaluation."""

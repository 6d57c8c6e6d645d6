"""Question-conditioned GANs: settings, the training task, and a trained discriminator as an extractor."""

"""Visual question answering: compact bilinear pooling, and the models."""

"""Visual Dialog: KBGN, the three baselines, and the two decoders."""

"""GANs from a question to an image: generators, discriminators, the DAMSM and their losses."""

"""ConceptNet in Neo4j: loading, queries, grounding and dialog subgraphs. Start with `kg.connect()`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

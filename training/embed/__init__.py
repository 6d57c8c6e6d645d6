"""Knowledge-graph embedding experiments with PyKEEN models."""

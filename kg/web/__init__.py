"""`kg serve`: ConceptNet's web API, our own routes, and the explorer page."""

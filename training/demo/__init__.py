"""`kg demo`: the whole product on a small, model-written world."""

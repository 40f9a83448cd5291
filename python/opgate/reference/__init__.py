"""A case's Python golden, and the hooks that judge by it."""

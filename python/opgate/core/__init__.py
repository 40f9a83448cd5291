"""Tensors, arguments, errors and the names that a worker can resolve."""

"""Launches on PyTorch, eager and compiled."""

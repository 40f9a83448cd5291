"""A process that serves a runner."""

"""The C++ engine, and where it is installed."""

"""What opgate.watch does: it judges the calls that a running model makes."""

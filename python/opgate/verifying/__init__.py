"""What opgate.verify does with a caller's own kernel, reference and tensors."""

"""The Python side of opgate: the worker that runs cases through torch.compile."""

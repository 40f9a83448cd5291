"""A plugin's npu_preprocess, which works on the device's tensors before each launch."""

import torch

from opgate.core.arguments import Argument
from opgate.core.errors import blamed_on
from opgate.core.tensors import bits_of, leaves_of
from opgate.spec.pattern import Pattern

MEMBER = "npu_preprocess"


class Preprocessing:
    def __init__(self, pattern: Pattern | None) -> None:
        self._pattern = pattern
        self._hook = pattern.spec.hook(MEMBER) if pattern else None
        # Each input that it has changed, with what that held before and afterwards.
        self._changed: list[tuple[torch.Tensor, torch.Tensor, torch.Tensor]] = []

    def apply(self, arguments: list[Argument]) -> None:
        if self._pattern is None or self._hook is None:
            return
        inputs = [tensor for each in arguments if each.role == "input" for tensor in each.tensors]
        before = [each.clone() for each in inputs]
        own = {id(tensor) for each in arguments for tensor in each.tensors}
        with blamed_on(f"{MEMBER} of {self._pattern.spec}", "INPUT_GEN_FAILURE"):
            returned = leaves_of(self._pattern.call(MEMBER, self._hook, arguments))
            if any(each is not None and id(each) not in own for each in returned):
                raise ValueError("it returned new values; it must write its tensors in place")
        self._changed = [
            (tensor, old, bits_of(tensor))
            for tensor, old in zip(inputs, before, strict=True)
            if not torch.equal(bits_of(tensor), bits_of(old))
        ]

    def undo(self) -> None:
        """So that its writes are not taken for the kernel's."""
        for tensor, before, after in self._changed:
            if torch.equal(bits_of(tensor), after):
                tensor.copy_(before)
        self._changed = []

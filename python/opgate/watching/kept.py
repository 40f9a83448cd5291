"""What a watch keeps of the calls that it has judged. None of it grows with a run's length."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import torch

from opgate.core.storages import is_plain
from opgate.core.tensors import Tensors
from opgate.verifying.plans import Plan
from opgate.watching.calls import Call
from opgate.watching.cases import Outline, outline_of
from opgate.watching.sampling import size_class
from opgate.watching.sites import Site

MOST_KEPT_BYTES = 2**28


@dataclass(frozen=True)
class KeptCall:
    site: Site
    step: int
    call: Call
    # Of a failure: its inputs, results and goldens.
    tensors: dict[str, Tensors] = field(default_factory=dict)


def _settings_of(site: Site, call: Call) -> Hashable:
    """Equal for layers that differ only in their weights' values."""
    module = site.target.module
    layers = module.modules() if module is not None else ()
    attributes = [
        (type(layer), name, each)
        for layer in layers
        for name, each in vars(layer).items()
        if isinstance(each, int | float | str)
    ]
    weights = (
        [(each.shape, each.dtype) for each in module.parameters()] if module is not None else []
    )
    flags = [
        each for each in call.pair.kernel.template.constants().values() if isinstance(each, bool)
    ]
    return site.target.key, *attributes, *weights, *flags


def _form_of(label: str, tensor: torch.Tensor) -> Hashable:
    """Probes vary the sizes anyway. But a prefill is no decoding step."""
    return label, tensor.dtype, *(min(size, 2) for size in tensor.shape)


class Kept:
    def __init__(self) -> None:
        self.failure: KeptCall | None = None
        # The first of each distinct call, for probes. Only its site, where there was no room.
        self.calls: dict[Hashable, KeptCall | Site] = {}
        self.outlines: dict[Hashable, Outline] = {}
        self._first_steps: dict[Hashable, int] = {}
        self._bytes = 0

    def take_failure(self, site: Site, step: int, call: Call, plan: Plan) -> None:
        if self.failure is None and plan.entries[0]["outcome"] == "fail":
            self.failure = KeptCall(site, step, call, plan.tensors)

    def take(self, site: Site, step: int, kind: Hashable, call: Call, plan: Plan) -> None:
        self.take_failure(site, step, call, plan)
        settings, arguments = _settings_of(site, call), call.pair.arguments
        if plan.entries[0]["outcome"] == "error":
            return
        if (settings, kind) not in self.outlines:
            self.outlines[settings, kind] = outline_of(site, call, plan)
        form = settings, *(_form_of(*each) for each in arguments.items())
        key = form, *(size_class(each.shape[-1]) for each in arguments.values() if each.dim())
        # A last size that changes from step to step is a length, as a mask's is, and no width.
        is_first = self._first_steps.setdefault((site.name, form), step) == step
        if is_first and key not in self.calls:
            light = call.without_weights()
            size = sum(each.nbytes for each in light.own_tensors() if is_plain(each))
            fits = self._bytes + size <= MOST_KEPT_BYTES
            self._bytes += size * fits
            self.calls[key] = KeptCall(site, step, light) if fits else site

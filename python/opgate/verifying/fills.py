"""Finds the arguments that the reference fills without reading them, such as `out=`.

They are poisoned before a launch. Otherwise a kernel could pass on what the memory already held.
"""

import torch

from opgate.core.storages import as_integers, differ, is_plain, unexpanded, write
from opgate.core.tensors import Tensors, is_inexact
from opgate.ensemble.opaque import attempt_plain_run
from opgate.paths.guards import poison
from opgate.verifying.judges import Judge

# Of each such argument: None if all of it is filled, and else which elements are.
Fills = dict[str, torch.Tensor | None]


def spoil(tensor: torch.Tensor, filled: torch.Tensor | None) -> None:
    """A kernel may blend new rows into a cache, so a part of a tensor stays finite."""
    if tensor.dtype == torch.bool:
        tensor.logical_xor_(torch.ones_like(tensor) if filled is None else filled)
    elif filled is None:
        write(tensor, poison(tensor.new_empty(())).expand(tensor.shape))
    else:
        value = as_integers(torch.tensor(88, device=tensor.device).to(tensor.dtype))
        as_integers(tensor).masked_fill_(filled, value)


def fills_of(judge: Judge) -> Fills:
    inputs, run = judge.first.arguments, judge.first.run
    storages = [each.untyped_storage() for each in judge.inputs.values() if is_plain(each)]
    labels = [
        label
        for label, each in inputs.items()
        if label in run.outputs
        and label not in judge.reference.state.tensors
        and is_plain(each)
        and each.numel()
        and unexpanded(each) is each
        and each.element_size() <= 8
        and storages.count(judge.inputs[label].untyped_storage()) == 1
        # Poison in an index could end the process.
        and (is_inexact(each) if run.unread is None else label in run.unread)
    ]
    fills: Fills = {}
    usual = _outputs(judge, inputs, labels) if labels else {}
    for label in labels if usual else ():
        spoilt = inputs[label].clone()
        spoil(spoilt, None)
        found = _outputs(judge, inputs | {label: spoilt}, labels)
        if found.keys() != usual.keys() or found[label].shape != spoilt.shape:
            continue
        filled = as_integers(found[label]) == as_integers(usual[label])
        # An addition would have kept the NaN, or changed the number.
        kept = as_integers(found[label]) == as_integers(spoilt.cpu())
        if filled.all() and not kept.all():
            filled_here = None
        elif (filled | kept).all() and (filled & ~kept).any() and not judge.is_sliced:
            filled_here = (filled & ~kept).to(spoilt.device)
        else:
            continue
        others = [
            each
            for each in usual
            if each != label and judge.remarks.returned_arguments.get(each) != label
        ]
        if not any(differ(found[each], usual[each]) for each in others):
            fills[label] = filled_here
    return fills


def _outputs(judge: Judge, inputs: Tensors, written: list[str]) -> Tensors:
    outputs = attempt_plain_run(judge.reference, inputs, judge.device)
    return {label: inputs[label].cpu() for label in written} | outputs if outputs else {}

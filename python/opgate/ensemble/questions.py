"""What the learner asks a reference. engine/learning/teacher.h has the questions."""

import math
import re
from collections.abc import Callable, Collection
from contextlib import nullcontext, suppress
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from opgate.core.environment import is_interpreted
from opgate.core.storages import as_integers, is_plain, write
from opgate.core.tensors import FLOAT4_PAIR, Tensors, as_doubles, is_float, leaves_of
from opgate.ensemble.opaque import Outputs, attempt_plain_run
from opgate.ensemble.run import Function
from opgate.ensemble.surroundings import OnDevice, attention_by_its_formula
from opgate.ensemble.watch import Mode
from opgate.native.binding import engine

CPU = torch.device("cpu")
# Only the first questions have larger results, and those ask just whether the reference runs.
MOST_VALUES = 2**18
# To judge an element costs as much as to make so many. Arguments have a budget of their own.
JUDGING = 16
PRIVATE = re.compile("_[a-z]|native_")


class Work(Mode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.steps = self.elements = 0
        self.tests_infinity = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        results = func(*args, **(kwargs or {}))
        self.steps += 1
        if func.is_view:
            return results
        name = func.overloadpacket.__name__
        self.tests_infinity |= name in ("isinf", "isneginf") or (
            name in ("eq", "ne") and isinstance(args[1], float) and math.isinf(args[1])
        )
        made = (each for each in leaves_of(results) if isinstance(each, torch.Tensor))
        self.elements += sum(each.numel() for each in made)
        # A factorisation takes longer than its result shows.
        if "linalg_" in name and "norm" not in name and args[0].dim() > 1:
            self.elements += args[0].numel() * min(args[0].shape[-2:]) // 4
        # So does a convolution, in which 8 terms take as long as a step's element.
        if name == "convolution":
            self.elements += (args[0] if args[6] else results).numel() * args[1][0].numel() // 8
        return results


class Choosing(TorchFunctionMode):
    """Keeps the tensors that choices are made by, since no gradient shows that those are read."""

    def __init__(self) -> None:
        super().__init__()
        self.read: list[torch.Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in ("argmax", "argmin", "argsort"):
            self.read += [each.clone() for each in args[:1] if each.requires_grad]
        return func(*args, **(kwargs or {}))


class Precautions(TorchFunctionMode):
    """Against answers that come by chance, and against operators that trust their callers."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if PRIVATE.match(name):
            given = tree_map_only(torch.Tensor, lambda each: each.to("meta"), (args, kwargs))
            with suppress(NotImplementedError):
                func(*given[0], **given[1])
        made = func(*args, **kwargs)
        if name in ("empty", "empty_like", "new_empty", "empty_strided"):
            plain = made.detach()
            plain = plain.view(torch.uint8) if plain.dtype == FLOAT4_PAIR else plain
            plain.fill_(torch.nan if is_float(plain) else 0)
        return made


def _run(function: Function, tensors: Tensors) -> Outputs:
    """On the CPU an index out of range is only an exception. Fused attention checks no shapes."""
    with attention_by_its_formula(), Precautions():
        return attempt_plain_run(function, tensors, CPU)


def _gradients(function: Function, tensors: Tensors, labels: list[str], wide: bool) -> Tensors:
    """NaN flows back from all that it returns or changes, also through a product with zero."""
    given = {
        label: each.double() if wide and is_float(each) else each for label, each in tensors.items()
    }
    with torch.enable_grad(), OnDevice(CPU), attention_by_its_formula():
        leaves = {label: given[label].detach().clone().requires_grad_() for label in labels}
        passed = {label: each.clone() for label, each in (given | leaves).items()}
        total = torch.zeros((), dtype=torch.float64)
        with Choosing() as choosing:
            results = passed | function(passed)
        results |= {f"<choice {i}>": each for i, each in enumerate(choosing.read)}
        for label, each in results.items():
            if isinstance(each, torch.Tensor) and each.requires_grad:
                changed = each[each != given[label]] if label in given else each
                total = total + changed.sum()
        found = torch.autograd.grad(total * torch.nan, list(leaves.values()), allow_unused=True)
    return {label: each for label, each in zip(labels, found, strict=True) if each is not None}


def _poison_unread(function: Function, tensors: Tensors, open_labels: Collection[str]) -> bool:
    """An element without a gradient is unread, if the results stay the same with NaN there."""
    labels = [
        label for label in open_labels if is_plain(tensors[label]) and is_float(tensors[label])
    ]
    for wide in (True, False):
        try:
            gradients = _gradients(function, tensors, labels, wide)
            break
        except Exception:
            gradients = {}
    idle = {label: each == 0 for label, each in gradients.items()}
    idle = {label: each for label, each in idle.items() if each.any() and not each.all()}
    usual, has_poisoned = _run(function, tensors) if idle else {}, False
    for label, mask in idle.items() if usual else ():
        own = tensors[label]
        poisoned = own.double().masked_fill(mask, torch.nan).to(own.dtype)
        found = _run(function, tensors | {label: poisoned})
        if found.keys() != usual.keys():
            continue
        expected = dict(usual)
        if label in usual:
            is_left = mask & (as_integers(usual[label]) == as_integers(own))
            is_left &= as_doubles(found[label]).isnan()
            expected[label] = usual[label].double().masked_fill(is_left, torch.nan)
        pairs = [(as_doubles(found[each]), as_doubles(expected[each])) for each in found]
        if all(a.shape == b.shape and ((a == b) | (a.isnan() & b.isnan())).all() for a, b in pairs):
            write(own, poisoned)
            usual, has_poisoned = found, True
    return has_poisoned


def answer(
    question: str,
    function: Function,
    tensors: Tensors,
    open_labels: Collection[str],
    fits: Callable[[Outputs], bool] = bool,
) -> engine.PythonAnswer | None:
    """`open_labels` are the tensors that may get NaN. The function must keep its gradients."""
    if question == "unread":
        return engine.PythonAnswer() if _poison_unread(function, tensors, open_labels) else None
    work = Work()

    def counted(given: Tensors) -> dict[str, Any]:
        with work if question == "probe" else nullcontext():
            return function(given)

    results = _run(counted, tensors)
    if not results or not fits(results):
        return None
    growth = sum(map(torch.numel, results.values())) - sum(map(torch.numel, tensors.values()))
    return engine.PythonAnswer(
        # What it has written is as large as it was given, and tells nothing of the axes.
        shapes=[list(each.shape) for label, each in results.items() if label not in tensors],
        values=[as_doubles(each.flatten()[:MOST_VALUES]) for each in results.values()],
        steps=work.steps,
        elements=work.elements + JUDGING * max(growth, 0),
        tests_infinity=work.tests_infinity,
        is_interpreted=is_interpreted(),
    )

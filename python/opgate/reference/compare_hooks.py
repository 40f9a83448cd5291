"""A plugin's hooks that judge results."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from opgate.core.arguments import Argument
from opgate.core.errors import HookFailure, blamed_on
from opgate.core.tensors import (
    FLOAT4_PAIR,
    as_doubles,
    as_tensor,
    is_inexact,
    name_of,
    view_of,
)
from opgate.native.binding import engine
from opgate.reference.cross_check import cross_check
from opgate.reference.evaluation import Evaluation, widened
from opgate.spec.declarations import read_tolerance
from opgate.spec.pattern import Pattern
from opgate.spec.plugins import Spec

Review = engine.HookVerdict | engine.HookArrays | None
MAX_INDICES = 1000


def as_array(tensor: torch.Tensor) -> Any:
    """What NumPy lacks becomes float32, complex64 or bytes."""
    tensor = tensor.view(torch.uint8) if tensor.dtype == FLOAT4_PAIR else tensor
    lacking = is_inexact(tensor) and tensor.dtype.itemsize <= 2 and tensor.dtype != torch.float16
    return (
        widened(tensor, torch.float32)
        if lacking or tensor.dtype == torch.complex32
        else tensor.clone()
    ).numpy()


def verdict_of(spec: Spec, answer: Any) -> engine.HookVerdict:
    if not isinstance(answer, dict) or not isinstance(answer.get("pass"), bool | np.bool_):
        raise HookFailure(
            f"compare of {spec} gave {answer!r} for an output; it must give a dict whose "
            "'pass' is a bool",
            "COMPARE_FAILURE",
        )
    figures = {"precision": answer.get("precision"), **(answer.get("metrics") or {})}
    indices = np.asarray(
        answer.get("diff_indices", []) if answer.get("diff_indices") is not None else []
    ).reshape(-1)
    reason = str(answer.get("error_info") or "the plugin's compare fails it")
    return engine.HookVerdict(
        passed=bool(answer["pass"]),
        reason="" if answer["pass"] else reason,
        indices=[int(each) for each in indices[:MAX_INDICES]],
        figures={
            str(name): float(each)
            for name, each in figures.items()
            if isinstance(each, int | float | np.number)
        },
    )


def lower_quartile(values: torch.Tensor) -> float:
    return float(values.kthvalue((len(values) + 3) // 4).values) if len(values) else 0.0


def arrays_to_judge(result: Any, golden: Any, dtype: torch.dtype) -> engine.HookArrays:
    """What pre_compare made has lost its magnitudes, so the size of the whole stands in."""
    actual, values = as_tensor(result).to(dtype), as_doubles(as_tensor(golden))
    size = values.abs().nan_to_num(0, 0, 0)
    return engine.HookArrays(
        result=torch.view_as_real(actual) if actual.is_complex() else actual,
        golden=values,
        magnitudes=size + lower_quartile(size[size > 0]),
    )


def review_results(
    pattern: Pattern,
    arguments: list[Argument],
    call: engine.PythonCall,
    outputs: Sequence[engine.ReviewedOutput],
) -> list[Review]:
    """For each output a verdict, or arrays for the engine to judge, or nothing."""
    spec = pattern.spec
    tensors = [view_of(each.result) for each in outputs]
    count = len(tensors)
    goldens = [
        view_of(each.golden)
        if is_inexact(tensor) and tensor.numel()
        else view_of(each.golden).to(tensor.dtype)
        for tensor, each in zip(tensors, outputs, strict=True)
    ]
    arrays = [as_array(each) for each in (*tensors, *goldens)]
    answers: list[Review] = [None] * count

    def on_arrays(hook: Any) -> Any:
        hook = hook() if inspect.isclass(hook) else hook
        if "compare_context" not in inspect.signature(hook).parameters:
            return hook(*arrays)
        return hook(*arrays, compare_context=pattern.context.for_compare(arguments))

    if hook := spec.hook("pre_compare"):
        with blamed_on(f"pre_compare of {spec}", "COMPARE_FAILURE"):
            made = on_arrays(hook)
            arrays = arrays if made is None else list(made)
            if len(arrays) != 2 * count:
                raise ValueError(
                    f"it returned {len(arrays)} arrays; it must return none, or all {2 * count}"
                )
            if any(
                np.size(new) == 0 < old.numel() for new, old in zip(arrays, tensors, strict=False)
            ):
                raise ValueError("it left no element of an output to judge")
            answers = [
                arrays_to_judge(arrays[i], arrays[count + i], tensors[i].dtype)
                for i in range(count)
            ]
    if hook := spec.hook("compare"):
        with blamed_on(f"compare of {spec}", "COMPARE_FAILURE"):
            made = on_arrays(hook)
            made = [made] if isinstance(made, dict) or made is None else list(made)
            if len(made) != count:
                raise ValueError(f"it gave {len(made)} verdicts for {count} outputs")
            return [verdict_of(spec, each) for each in made]
    if not any(each.cross_check for each in outputs):
        return answers

    hook = spec.hook("third_party")
    if hook is None:
        raise HookFailure(
            f"cross_check needs a third_party in the spec of {pattern.api_name}", "GOLDEN_FAILURE"
        )
    with blamed_on(f"third_party of {spec}", "GOLDEN_FAILURE"):
        run = pattern.runner("third_party", hook)
        evaluate = Evaluation(
            run, arguments, call.written, call.returned, is_aclnn=pattern.is_aclnn
        )
        thirds = evaluate().tensors
        for i, output in enumerate(outputs):
            if output.cross_check and (third := thirds[output.index]) is not None:
                _, level = read_tolerance(spec).get(name_of(tensors[i].dtype), (None, "L1"))
                answers[i] = cross_check(
                    tensors[i], goldens[i], third.reshape(tensors[i].shape), level
                )
    return answers

"""A plugin's hooks that judge results."""

import inspect
from functools import partial
from typing import Any

import numpy as np
import torch

from opgate.arguments import Argument
from opgate.bounds import quartile
from opgate.cross_check import cross_check
from opgate.declarations import read_tolerance
from opgate.evaluation import Evaluation
from opgate.forms import Form
from opgate.plugins import Spec
from opgate.precision import widened
from opgate.problems import HookFailure, blamed_on
from opgate.tensors import (
    as_doubles,
    as_tensor,
    bits_of,
    bytes_at,
    is_inexact,
    lend,
    name_of,
    view_of,
)

Json = dict[str, Any]
MAX_INDICES = 1000


def as_array(tensor: torch.Tensor) -> Any:
    """What NumPy lacks becomes float32 or complex64."""
    lacking = is_inexact(tensor) and tensor.dtype.itemsize <= 2 and tensor.dtype != torch.float16
    return (
        widened(tensor, torch.float32)
        if lacking or tensor.dtype == torch.complex32
        else tensor.clone()
    ).numpy()


def golden_beside(result: torch.Tensor, address: int) -> torch.Tensor:
    values = bytes_at(address, as_doubles(result).numel() * 8).clone()
    if result.numel() == 0:
        return result
    if result.is_complex():
        return values.view(torch.complex128).reshape(result.shape)
    return (
        values.view(torch.float64)
        .reshape(result.shape)
        .to(torch.float64 if is_inexact(result) else result.dtype)
    )


def verdict_of(spec: Spec, answer: Any) -> Json:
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
    return {
        "pass": bool(answer["pass"]),
        "reason": ""
        if answer["pass"]
        else str(answer.get("error_info") or "the plugin's compare fails it"),
        "indices": [int(each) for each in indices[:MAX_INDICES]],
        "figures": {
            str(name): repr(float(each))
            for name, each in figures.items()
            if isinstance(each, int | float | np.number)
        },
    }


def arrays_to_judge(result: Any, golden: Any, dtype: torch.dtype, lent: list[Any]) -> Json:
    """What pre_compare made has lost its magnitudes, so the size of the whole stands in."""
    actual, wanted = as_tensor(result).to(dtype), as_tensor(golden)
    values = as_doubles(wanted)
    size = values.abs().nan_to_num(0, 0, 0)
    return {
        "result": lend(bits_of(actual), lent),
        "result_shape": list(as_doubles(actual).shape),
        "golden": lend(values, lent),
        "shape": list(values.shape),
        "magnitudes": lend(size + quartile(size[size > 0]), lent),
    }


def review_results(
    form: Form,
    arguments: list[Argument],
    written: list[str],
    returned: int,
    outputs: list[Json],
    lent: list[Any],
) -> list[Json]:
    """For each output a verdict, or arrays for the harness to judge, or nothing."""
    spec = form.spec
    tensors = [view_of(each["result"]) for each in outputs]
    count = len(tensors)
    goldens = [
        golden_beside(tensor, each["golden"]) for tensor, each in zip(tensors, outputs, strict=True)
    ]
    arrays = [as_array(each) for each in (*tensors, *goldens)]
    answers: list[Json] = [{} for _ in outputs]

    def on_arrays(hook: Any) -> Any:
        hook = hook() if inspect.isclass(hook) else hook
        if "compare_context" not in inspect.signature(hook).parameters:
            return hook(*arrays)
        return hook(*arrays, compare_context=form.context.for_compare(arguments))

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
                arrays_to_judge(arrays[i], arrays[count + i], tensors[i].dtype, lent)
                for i in range(count)
            ]
    if hook := spec.hook("compare"):
        with blamed_on(f"compare of {spec}", "COMPARE_FAILURE"):
            made = on_arrays(hook)
            made = [made] if isinstance(made, dict) or made is None else list(made)
            if len(made) != count:
                raise ValueError(f"it gave {len(made)} verdicts for {count} outputs")
            return [verdict_of(spec, each) for each in made]
    if not any(each["cross_check"] for each in outputs):
        return answers

    hook = spec.hook("third_party")
    if hook is None:
        raise HookFailure(
            f"cross_check needs a third_party in the spec of {form.api_name}", "GOLDEN_FAILURE"
        )
    with blamed_on(f"third_party of {spec}", "GOLDEN_FAILURE"):
        run = form.runner("third_party", hook)
        evaluate = Evaluation(run, arguments, written, returned, is_aclnn=form.is_aclnn)
        thirds = evaluate(partial(widened, real=None)).tensors
        for i, output in enumerate(outputs):
            if output["cross_check"] and (third := thirds[output["index"]]) is not None:
                level = read_tolerance(spec).get(name_of(tensors[i].dtype), {}).get("level", "L1")
                answers[i] = cross_check(
                    tensors[i], goldens[i], third.reshape(tensors[i].shape), level
                )
    return answers

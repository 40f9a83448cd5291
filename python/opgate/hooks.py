"""A plugin's hooks other than its golden."""

import random
import zlib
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
from opgate.problems import HookFailure, Invalid, blamed_on
from opgate.tensors import (
    as_doubles,
    as_tensor,
    bits_of,
    bytes_at,
    is_inexact,
    leaves_of,
    lend,
    name_of,
    view_of,
)

Json = dict[str, Any]
MAX_INDICES = 1000


def complete_row(spec: Spec, columns: dict[str, str]) -> dict[str, str]:
    """The cells that `describe` gives."""

    def cell(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return tuple(map(cell, value))
        if isinstance(value, np.integer):
            return int(value)
        return name_of(value) if isinstance(value, torch.dtype) else value

    if spec.member("describe") is None:
        return {}
    with blamed_on(f"describe of {spec}", "", Invalid):
        found = spec.member("describe")(dict(columns))
        return {
            column: repr(cell(found[key]))
            for key, column in (("shapes", "tensor_view_shapes"), ("dtypes", "tensor_dtypes"))
            if key in found
        }


def customize_inputs(form: Form, arguments: list[Argument]) -> None:
    """The hook writes in place, or returns the new inputs. Its random numbers follow the data."""
    hook = form.spec.hook("customize_inputs")
    assert hook is not None
    tensors = [tensor for each in arguments for tensor in each.tensors]
    inputs = [tensor for each in arguments if each.role != "output" for tensor in each.tensors]
    seed = zlib.crc32(b"".join(bits_of(each.reshape(-1)[:64]).numpy().tobytes() for each in inputs))
    for set_seed in (torch.manual_seed, np.random.seed, random.seed):
        set_seed(seed)
    addresses = [(each.data_ptr(), each.shape) for each in tensors]
    with blamed_on(f"customize_inputs of {form.spec}", "INPUT_GEN_FAILURE"):
        made = [
            each
            for each in leaves_of(form.call(hook, arguments))
            if isinstance(each, torch.Tensor | np.ndarray)
        ]
        if addresses != [(each.data_ptr(), each.shape) for each in tensors]:
            raise ValueError("it gave a tensor other memory or another shape; it must use copy_")
        # What a last in-place statement happens to return is no new input.
        if len(made) == 1 and any(made[0] is each for each in tensors):
            return
        targets = tensors if len(made) == len(tensors) else inputs
        if made and len(made) != len(targets):
            raise ValueError(
                f"it returned {len(made)} tensors; it must return none, or all {len(inputs)} inputs"
            )
        for target, new in zip(targets, [as_tensor(each).clone() for each in made], strict=False):
            target.copy_(new.reshape(target.shape))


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
    if hook := spec.hook("pre_compare"):
        with blamed_on(f"pre_compare of {spec}", "COMPARE_FAILURE"):
            made = hook(*arrays)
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
            made = hook(*arrays)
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
        thirds = Evaluation(form.runner(hook), arguments, written, returned)(
            partial(widened, real=None)
        ).tensors
        for i, third in enumerate(thirds):
            if outputs[i]["cross_check"] and third is not None:
                level = read_tolerance(spec).get(name_of(tensors[i].dtype), {}).get("level", "L1")
                answers[i] = cross_check(
                    tensors[i], goldens[i], third.reshape(tensors[i].shape), level
                )
    return answers

"""A plugin's hooks other than its golden."""

import ast
import inspect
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
from opgate.hook_calls import with_scalar_tensors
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
DESCRIBED = {"shapes": "tensor_view_shapes", "dtypes": "tensor_dtypes"}


def evaluated(cell: str) -> Any:
    """A bare word stays text."""
    try:
        return ast.literal_eval(cell)
    except (ValueError, SyntaxError, TypeError):
        return cell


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
        found = spec.member("describe")({name: evaluated(text) for name, text in columns.items()})
        if others := found.keys() - DESCRIBED.keys():
            raise ValueError(f"it gave {sorted(others)}; only {list(DESCRIBED)} are supported")
        return {DESCRIBED[key]: repr(cell(value)) for key, value in found.items()}


def new_inputs(returned: Any, arguments: list[Argument]) -> list[tuple[torch.Tensor, Any]]:
    """Each with the tensor whose place it takes. None keeps one."""

    def pairs(targets: list[Any], values: list[Any]) -> list[tuple[torch.Tensor, Any]] | None:
        if len(targets) != len(values):
            return None
        found = []
        for target, value in zip(targets, values, strict=True):
            if isinstance(target, list) and isinstance(value, list | tuple):
                members = pairs(target, list(value))
                if members is None:
                    return None
                found += members
            elif isinstance(target, torch.Tensor) and value is not None:
                found.append((target, value))
            elif isinstance(value, torch.Tensor | np.ndarray):
                return None
        return found

    arrays = [each for each in leaves_of(returned) if isinstance(each, torch.Tensor | np.ndarray)]
    tensors = [tensor for each in arguments for tensor in each.tensors]
    own = {id(each) for each in leaves_of([each.value for each in arguments])}
    are_own = all(id(each) in own for each in arrays)
    # What a last in-place statement happens to return is no new input.
    if len(arrays) <= 1 and are_own:
        return []
    inputs = [each for each in arguments if each.role != "output"]
    entries = list(returned) if isinstance(returned, list | tuple) else [returned]
    for some in (inputs, arguments):
        for targets in (
            [each.value for each in some if each.descriptions or each.value is None],
            [each.value for each in some if each.descriptions],
            [each.value for each in some if each.descriptions or each.scalar_dtypes],
            [each.value for each in some],
        ):
            if (found := pairs(targets, entries)) is not None:
                return found
    flat = [tensor for each in inputs for tensor in each.tensors]
    found = pairs(flat, leaves_of(returned)) or pairs(flat, arrays) or pairs(tensors, arrays)
    if found is None and not are_own:
        raise ValueError(
            f"it returned {len(entries)} entries; it must return none, or one for each of "
            f"{', '.join(each.name for each in inputs if each.descriptions)}"
        )
    return found or []


def customize_inputs(form: Form, arguments: list[Argument]) -> dict[str, list[str]]:
    """The hook writes in place, or returns the new inputs. Its random numbers follow the data.

    Gives the values of the scalars that it has changed.
    """
    hook = form.spec.hook("customize_inputs")
    assert hook is not None
    arguments = with_scalar_tensors(arguments) if form.is_aclnn else arguments
    tensors = [tensor for each in arguments for tensor in each.tensors]
    inputs = [tensor for each in arguments if each.role != "output" for tensor in each.tensors]
    seed = zlib.crc32(b"".join(bits_of(each.reshape(-1)[:64]).numpy().tobytes() for each in inputs))
    for set_seed in (torch.manual_seed, np.random.seed, random.seed):
        set_seed(seed)

    def scalars() -> dict[str, list[str]]:
        return {
            each.name: [repr(float(scalar.real)) for scalar in leaves_of(each.value)]
            for each in arguments
            if each.scalar_dtypes
        }

    def values() -> str:
        return repr(
            [each.value for each in arguments if not (each.descriptions or each.scalar_dtypes)]
        )

    before = scalars(), values(), [(each.data_ptr(), each.shape) for each in tensors]
    owner = form.spec.owner_of("customize_inputs")
    with blamed_on(f"customize_inputs of {owner}", "INPUT_GEN_FAILURE"):
        returned = form.call("customize_inputs", hook, arguments)
        if before[2] != [(each.data_ptr(), each.shape) for each in tensors]:
            raise ValueError("it gave a tensor other memory or another shape; it must use copy_")
        if before[1] != values():
            raise ValueError("it changed a list of numbers, which only attributes can give")
        made = [(old, as_tensor(new).clone()) for old, new in new_inputs(returned, arguments)]
        for target, new in made:
            target.copy_(new.reshape(target.shape))
    return {name: now for name, now in scalars().items() if now != before[0][name]}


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

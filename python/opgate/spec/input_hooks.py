"""A plugin's hooks that make a case's inputs."""

import random
import zlib
from typing import Any

import numpy as np
import torch

from opgate.core.arguments import Argument
from opgate.core.errors import Invalid, blamed_on
from opgate.core.literals import plain
from opgate.core.tensors import (
    as_tensor,
    bits_of,
    leaves_of,
)
from opgate.spec.hook_calls import with_scalar_tensors
from opgate.spec.pattern import Pattern
from opgate.spec.plugins import Spec

DESCRIBED = {"shapes": "tensor_view_shapes", "dtypes": "tensor_dtypes"}


def complete_case(spec: Spec, columns: dict[str, Any]) -> dict[str, Any]:
    """The shapes and dtypes that `describe` gives."""
    if spec.member("describe") is None:
        return {}
    with blamed_on(f"describe of {spec}", "", Invalid):
        found = spec.member("describe")(columns)
        if others := found.keys() - DESCRIBED.keys():
            raise ValueError(f"it gave {sorted(others)}; only {list(DESCRIBED)} are supported")
        return {DESCRIBED[key]: plain(value) for key, value in found.items()}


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
            [each.value for each in some if each.views or each.value is None],
            [each.value for each in some if each.views],
            [each.value for each in some if each.views or each.scalar_dtypes],
            [each.value for each in some],
        ):
            if (found := pairs(targets, entries)) is not None:
                return found
    flat = [tensor for each in inputs for tensor in each.tensors]
    found = pairs(flat, leaves_of(returned)) or pairs(flat, arrays) or pairs(tensors, arrays)
    if found is None and not are_own:
        raise ValueError(
            f"it returned {len(entries)} entries; it must return none, or one for each of "
            f"{', '.join(each.name for each in inputs if each.views)}"
        )
    return found or []


def seed_from(inputs: list[torch.Tensor]) -> None:
    starts = (bits_of(each.reshape(-1)[:64]).cpu().numpy().tobytes() for each in inputs)
    seed = zlib.crc32(b"".join(starts))
    for set_seed in (torch.manual_seed, np.random.seed, random.seed):
        set_seed(seed)


def customize_inputs(pattern: Pattern, arguments: list[Argument]) -> dict[str, list[float]]:
    """The hook writes in place, or returns the new inputs. Its random numbers follow the data.

    Gives the values of the scalars that it has changed.
    """
    hook = pattern.spec.hook("customize_inputs")
    assert hook is not None
    arguments = with_scalar_tensors(arguments) if pattern.is_aclnn else arguments
    tensors = [tensor for each in arguments for tensor in each.tensors]
    inputs = [tensor for each in arguments if each.role != "output" for tensor in each.tensors]
    seed_from(inputs)

    def scalars() -> dict[str, list[float]]:
        return {
            each.name: [float(scalar.real) for scalar in leaves_of(each.value)]
            for each in arguments
            if each.scalar_dtypes
        }

    def values() -> str:
        return repr([each.value for each in arguments if not (each.views or each.scalar_dtypes)])

    before = scalars(), values(), [(each.data_ptr(), each.shape) for each in tensors]
    owner = pattern.spec.owner_of("customize_inputs")
    with blamed_on(f"customize_inputs of {owner}", "INPUT_GEN_FAILURE"):
        returned = pattern.call("customize_inputs", hook, arguments)
        if before[2] != [(each.data_ptr(), each.shape) for each in tensors]:
            raise ValueError("it gave a tensor other memory or another shape; it must use copy_")
        if before[1] != values():
            raise ValueError("it changed a list of numbers, which only attributes can give")
        made = [(old, as_tensor(new).clone()) for old, new in new_inputs(returned, arguments)]
        for target, new in made:
            target.copy_(new.reshape(target.shape))
    return {name: now for name, now in scalars().items() if repr(now) != repr(before[0][name])}

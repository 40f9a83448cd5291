"""Passes a call's arguments to a hook, in the way that its signature asks for."""

import inspect
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from opgate.core.arguments import Argument, Passed, as_passed
from opgate.core.tensors import is_inexact, name_of

Parameter = inspect.Parameter


@dataclass
class Keywords:
    """What a hook may take beside the arguments."""

    given: dict[str, Any]
    # These go only to a parameter of their name, and not to **kwargs.
    on_request: dict[str, Any]

    def taken_by(self, signature: inspect.Signature, bound: Collection[str]) -> dict[str, Any]:
        names = signature.parameters
        takes_any = _has(signature, Parameter.VAR_KEYWORD)
        return {
            key: value
            for key, value in (self.on_request | self.given).items()
            if key not in bound and (key in names or (takes_any and key in self.given))
        }


def _has(signature: inspect.Signature, kind: Any) -> bool:
    return any(each.kind == kind for each in signature.parameters.values())


def _signature_of(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(
            function.forward if isinstance(function, torch.nn.Module) else function
        )
    except (TypeError, ValueError):
        return None


def may_take(hook: Callable[..., Any], keyword: str, through_kwargs: bool) -> bool:
    if inspect.isclass(hook):
        return True
    signature = _signature_of(hook) or inspect.Signature()
    return keyword in signature.parameters or (
        through_kwargs and _has(signature, Parameter.VAR_KEYWORD)
    )


def with_scalar_tensors(arguments: list[Argument]) -> list[Argument]:
    """An aclScalar as a tensor of rank 0. A float is widened where the tensors have been."""
    wide = next(
        (
            tensor.dtype.to_real()
            for each in arguments
            for tensor, view in zip(each.tensors, each.views, strict=True)
            if is_inexact(tensor) and name_of(tensor.dtype) != view.dtype
        ),
        None,
    )

    def made(value: Any, name: str) -> torch.Tensor:
        dtype: torch.dtype = getattr(torch, name)
        if wide and dtype.is_floating_point and dtype.itemsize < wide.itemsize:
            dtype = wide
        return torch.as_tensor(value, dtype=dtype)

    def converted(each: Argument) -> Argument:
        if isinstance(each.value, list):
            return replace(each, value=list(map(made, each.value, each.scalar_dtypes)))
        return replace(each, value=made(each.value, each.scalar_dtypes[0]))

    return [converted(each) if each.scalar_dtypes else each for each in arguments]


def _ways_to_pass(arguments: list[Argument], names: Collection[str]) -> Iterator[Passed]:
    inputs = [each for each in arguments if each.role != "output"]
    if all(each.name in names for each in inputs):
        yield [], {each.name: each.value for each in arguments if each.name in names}
    yield as_passed(arguments)
    yield as_passed(inputs)
    for some in (arguments, inputs):
        yield as_passed(
            [replace(each, by_keyword=each.by_keyword or not each.views) for each in some]
        )
        yield [each.value for each in some], {}


def _call_function(
    hook: Callable[..., Any],
    signature: inspect.Signature,
    arguments: list[Argument],
    keywords: Keywords,
) -> Any:
    for positional, named in _ways_to_pass(arguments, signature.parameters):
        try:
            bound = signature.bind_partial(*positional, **named).arguments
            named |= keywords.taken_by(signature, bound)
            signature.bind(*positional, **named)
        except TypeError:
            continue
        return hook(*positional, **named)
    names = ", ".join(each.name for each in arguments)
    raise TypeError(
        f"it takes {signature}, and the call has ({names}); a spec's functions take no self of "
        "their class"
    )


def _call_class(hook: type, arguments: list[Argument], keywords: Keywords) -> Any:
    """Its __init__ and its __call__ each take what they name. Other parameters go in order."""
    named = Keywords(
        keywords.given | {each.name: each.value for each in arguments if each.name != "self"},
        keywords.on_request,
    )
    is_plain = inspect.getattr_static(hook, "__init__") in (
        object.__init__,
        torch.nn.Module.__init__,
    )
    first = inspect.Signature() if is_plain else inspect.signature(hook)
    instance = hook(**named.taken_by(first, ()))
    signature = _signature_of(instance) or inspect.Signature()
    if _has(signature, Parameter.VAR_POSITIONAL) or _has(signature, Parameter.POSITIONAL_ONLY):
        return _call_function(instance, signature, arguments, keywords)
    taken = named.taken_by(signature, ())
    unfilled = [
        name
        for name, each in signature.parameters.items()
        if each.default is each.empty and each.kind != Parameter.VAR_KEYWORD and name not in taken
    ]
    unnamed = [
        each for each in arguments if each.name not in (*first.parameters, *signature.parameters)
    ]
    for name, argument in zip(unfilled, unnamed, strict=False):
        taken.pop(argument.name, None)
        taken[name] = argument.value
    return instance(**taken)


def call_hook(
    hook: Callable[..., Any], arguments: list[Argument], keywords: Keywords, is_aclnn: bool
) -> Any:
    """Passes the arguments by name if the hook has them all, else in the API's order."""
    signature = _signature_of(hook)
    is_torch_function = str(getattr(hook, "__module__", "")).startswith("torch.")
    if not is_torch_function and (signature is not None or inspect.isclass(hook)):
        arguments = with_scalar_tensors(arguments) if is_aclnn else arguments
        if inspect.isclass(hook):
            return _call_class(hook, arguments, keywords)
        assert signature is not None
        return _call_function(hook, signature, arguments, keywords)
    if is_aclnn:
        # C has no keywords, and PyTorch's functions make their own outputs.
        arguments = [
            replace(each, by_keyword=not each.views and signature is None)
            for each in arguments
            if each.role != "output" and each.value is not None
        ]
    positional, named = as_passed(arguments)
    return (hook() if inspect.isclass(hook) else hook)(*positional, **named)

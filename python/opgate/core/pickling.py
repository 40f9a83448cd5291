"""cloudpickle, taught what kernels are made of: operators, Triton, C libraries and storages."""

import ctypes
import functools
import importlib.util
import io
import sys
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import cloudpickle
import torch
from torch._library.custom_ops import CustomOpDef

from opgate.core.storages import ALIGNMENT, is_plain, whole_storage

C_FUNCTION = ctypes._CFuncPtr  # type: ignore[attr-defined]


def operator_path(function: Any) -> str | None:
    """Of one of the dispatcher's operators. None for any other callable."""
    if not isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket | CustomOpDef):
        return None
    return f"torch.ops.{getattr(function, '_opoverload', function)}".removesuffix(".default")


def find_operator(path: str) -> Any:
    return functools.reduce(getattr, path.split(".")[1:], torch)


@dataclass
class Redefinition:
    """Of a custom operator, where it is unpickled."""

    operator: CustomOpDef

    def __reduce__(self) -> tuple[Any, ...]:
        own = self.operator
        parts = own._init_fn, own._abstract_fn, own._backward_fn, own._setup_context_fn
        # Its functions may name it, so they are unpickled once it exists.
        return _declare, (own._qualname, own._schema), parts, None, None, _implement


def _declare(name: str, schema: str) -> CustomOpDef:
    namespace, own_name = name.split("::")
    return CustomOpDef(namespace, own_name, schema, lambda: None)


def _implement(operator: CustomOpDef, parts: tuple[Any, ...]) -> None:
    operator._init_fn, operator._abstract_fn, operator._backward_fn, operator._setup_context_fn = (
        parts
    )
    operator.register_kernel(None, operator._init_fn)


def _storage(data: bytearray, device: torch.device, address: int) -> torch.UntypedStorage:
    block = torch.empty(len(data) + ALIGNMENT, dtype=torch.uint8, device=device)
    start = (address - block.data_ptr()) % ALIGNMENT
    if not data:
        return torch.UntypedStorage(0, device=device)  # type: ignore[no-untyped-call]
    block[start : start + len(data)] = torch.frombuffer(data, dtype=torch.uint8)
    storage: torch.UntypedStorage = block.untyped_storage()[start : start + len(data)]
    return storage


def _tensor(
    storage: torch.UntypedStorage, like: tuple[Any, ...], kind: type, requires_grad: bool
) -> torch.Tensor:
    dtype, offset, shape, strides, is_conj, is_neg = like
    made = torch.empty(0, dtype=dtype, device=storage.device).set_(storage, offset, shape, strides)
    torch._C._set_conj(made, is_conj)
    torch._C._set_neg(made, is_neg)
    return torch.Tensor._make_subclass(kind, made, requires_grad)


def _set_attributes(tensor: torch.Tensor, attributes: dict[str, Any]) -> None:
    for name, each in attributes.items():
        setattr(tensor, name, each)


def _c_function(library: ctypes.CDLL, name: str, argtypes: Any, restype: Any) -> Any:
    function = getattr(library, name)
    function.argtypes, function.restype = argtypes, restype
    return function


def _c_library(kind: type[ctypes.CDLL], file: str, functions: dict[str, Any]) -> ctypes.CDLL:
    library = kind(file)
    for name, types in functions.items():
        _c_function(library, name, *types)
    return library


def _extension(name: str, file: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _triton_kernel(function: Any) -> Any:
    return importlib.import_module("triton").jit(function)


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # PyTorch's own pickles lose which tensors share a storage, and how it is aligned.
        if isinstance(value, torch.Tensor) and is_plain(value) and not value.is_meta:
            like = (
                value.dtype,
                value.storage_offset(),
                value.shape,
                value.stride(),
                value.is_conj(),
                value.is_neg(),
            )
            attributes = vars(value) | {"grad": value.grad if value.is_leaf else None}
            parts = value.untyped_storage(), like, type(value), value.requires_grad
            return _tensor, parts, attributes, None, None, _set_attributes
        if isinstance(value, torch.UntypedStorage):
            data = bytearray(whole_storage(value).cpu().numpy().data)
            return _storage, (data, value.device, value.data_ptr())
        if isinstance(value, ctypes.CDLL):
            own = {
                name: (each.argtypes, each.restype)
                for name, each in vars(value).items()
                if isinstance(each, C_FUNCTION)
            }
            return _c_library, (type(value), value._name, own)
        if isinstance(value, C_FUNCTION) and isinstance(
            library := (value._objects or {}).get("0"), ctypes.CDLL
        ):
            return _c_function, (library, value.__name__, value.argtypes, value.restype)
        if isinstance(value, type) and issubclass(value, ctypes._Pointer):
            return ctypes.POINTER, (value._type_,)
        # cloudpickle takes only plain modules, and torch.ops and its namespaces are none.
        if isinstance(value, torch._ops._OpNamespace):
            return find_operator, (value.__name__,)
        if isinstance(value, ModuleType) and sys.modules.get(value.__name__) is value:
            return importlib.import_module, (value.__name__,)
        # One that torch.utils.cpp_extension has loaded cannot be imported.
        if isinstance(value, ModuleType) and str(vars(value).get("__file__")).endswith(".so"):
            return _extension, (value.__name__, value.__file__)
        if type(value).__name__ in ("JITFunction", "InterpretedFunction") and type(
            value
        ).__module__.startswith("triton."):
            return _triton_kernel, (value.fn,)
        name = operator_path(value) if callable(value) and not isinstance(value, type) else None
        return (find_operator, (name,)) if name else super().reducer_override(value)


def dumps(value: Any) -> bytes:
    stream = io.BytesIO()
    Pickler(stream).dump(value)
    return stream.getvalue()

"""torch.compile in the caller's process, whose own compiled functions must stay as they are."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import torch

from opgate.core.errors import in_a_line

# More than any verification needs.
RECOMPILES = 4096


class NotCompiled(Exception):
    pass


@contextlib.contextmanager
def room_to_recompile() -> Iterator[None]:
    """Past its limit, a compiled kernel would run eagerly, and that would be judged."""
    config: Any = sys.modules.get("torch._dynamo.config")
    limits = ("cache_size_limit", "accumulated_cache_size_limit")
    with config.patch(dict.fromkeys(limits, RECOMPILES)) if config else contextlib.nullcontext():
        yield


def compiled(function: Callable[..., Any], is_dynamic: bool) -> Callable[..., Any]:
    """It raises NotCompiled unless the function runs as one graph."""
    from opgate.paths.compiled_path import CountingBackend, through

    def in_graph(keep: torch.Tensor, args: Any, kwargs: Any) -> Any:
        """Generated code consumes the results, so it depends on what the kernel declares."""
        return torch.utils._pytree.tree_map(
            lambda each: through(each, keep), function(*args, **kwargs)
        )

    backend = CountingBackend(torch._dynamo.lookup_backend("inductor"))
    # Dynamo keeps its graphs with the code object, so a new one starts afresh.
    fresh = FunctionType(in_graph.__code__.replace(), dict(globals()), closure=in_graph.__closure__)
    graph = torch.compile(fresh, backend=backend, fullgraph=True, dynamic=is_dynamic)

    def call(*args: Any, **kwargs: Any) -> Any:
        runs = backend.runs
        keep = torch.tensor(True, device="cpu")
        try:
            # A warm cache would hide a wrong meta kernel.
            with (
                torch._dynamo.config.patch(
                    capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True
                ),
                torch._inductor.config.patch(fx_graph_cache=False),
            ):
                result = graph(keep, args, kwargs)
        except torch._dynamo.exc.TorchDynamoException as error:
            cause = getattr(error, "inner_exception", error)
            raise NotCompiled(f"it was not compiled: {in_a_line(cause)}") from error
        if backend.runs == runs:
            raise NotCompiled("no compiled graph ran; is torch.compile switched off?")
        return result

    return call

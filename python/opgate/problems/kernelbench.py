"""A problem of KernelBench: Model, get_init_inputs and get_inputs. Its solution has ModelNew."""

import contextlib
import functools
import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from opgate.core.errors import Problem
from opgate.problems.shrinking import Sizes, described, load, sizes_within, with_sizes_of
from opgate.problems.tasks import Task
from opgate.problems.trials import Rule, Settings, Trial
from opgate.problems.weakness import is_finite, plain_run

SEED = 42  # its harness's
# For a parameter that is one number throughout: how many elements it has, and that number.
Constant = tuple[int, float]


class Drawing(TorchFunctionMode):
    """Changes what get_inputs draws, so that what it then makes of that keeps its structure."""

    def __init__(self, is_signed: bool, scale: float) -> None:
        super().__init__()
        self._is_signed, self._scale = is_signed, scale

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        made = func(*args, **(kwargs or {}))
        if func not in (torch.rand, torch.randn, torch.rand_like, torch.randn_like):
            return made
        return (made.normal_() if self._is_signed else made).mul_(self._scale)


@dataclass
class Variation:
    """Gives other values to parameters that start as a constant, as a norm's do.

    The values depend only on the constant, so both sides get the same, whatever their names.
    """

    wanted: frozenset[Constant] | None = None  # else all
    found: set[Constant] = field(default_factory=set)

    def vary(self, parameter: torch.Tensor | None) -> None:
        if parameter is None or nn.parameter.is_lazy(parameter):
            return
        if not (parameter.is_floating_point() and parameter.numel()):
            return
        low, high = map(float, parameter.detach().aminmax())
        constant = parameter.numel(), low
        is_constant = low == high and (parameter.numel() > 1 or low in (0, 1))
        if is_constant and (self.wanted is None or constant in self.wanted):
            generator = torch.Generator().manual_seed(zlib.crc32(repr(constant).encode()))
            noise = torch.rand(parameter.numel(), generator=generator, device="cpu") - 0.5
            parameter.data += noise.view(parameter.shape).to(parameter)
            self.found.add(constant)

    def vary_all(self, module: nn.Module | None) -> None:
        for each in module.parameters() if module is not None else ():
            self.vary(each)

    @contextlib.contextmanager
    def at_once(self) -> Iterator[None]:
        """Before a constructor can derive anything from them."""
        hooks = nn.modules.module
        with (
            hooks.register_module_module_registration_hook(lambda *each: self.vary_all(each[2])),
            hooks.register_module_parameter_registration_hook(lambda *each: self.vary(each[2])),
        ):
            yield


def _dtype(settings: Settings) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, settings.dtype or "float32")
    return dtype


def _placed(values: Any, device: str, dtype: torch.dtype | None) -> Any:
    return tree_map_only(
        torch.Tensor,
        lambda each: each.to(device, dtype if each.is_floating_point() else None),
        values,
    )


def _built(
    kind: Callable[..., nn.Module],
    get_init_inputs: Callable[[], Any],
    settings: Settings,
    variation: Variation,
) -> nn.Module:
    torch.manual_seed(SEED)
    arguments = get_init_inputs()
    torch.manual_seed(SEED)
    with variation.at_once():
        model = kind(*arguments)
    variation.vary_all(model)
    return model.to(settings.device, _dtype(settings))


@functools.cache
def _solution_in(problem: Path, solution: Path, sizes: Sizes) -> tuple[Any, Any]:
    """It starts from a copy of the problem's names, and cannot change the problem's sizes."""
    posed = load(problem, sizes, "opgate_problem")
    module = load(problem, sizes, "opgate_solution")
    module.__file__ = str(solution)
    sys.path.append(str(solution.parent))
    exec(compile(with_sizes_of(problem, sizes, solution), solution, "exec"), vars(module))
    if not hasattr(module, "ModelNew"):
        raise ValueError(f"{solution} has no ModelNew")
    return module.ModelNew, posed.get_init_inputs


def solution_of(
    task: Task, sizes: Sizes, settings: Settings, varied: frozenset[Constant], is_training: bool
) -> nn.Module:
    assert task.problem
    assert task.solution
    loaded = _solution_in(task.problem, task.solution.absolute(), sizes)
    model = _built(*loaded, settings, Variation(varied))
    return model if is_training else model.eval()


def _has_dropout(model: nn.Module) -> bool:
    """Recurrent layers and attention hold its rate as `dropout`."""
    rates = (
        each.p if isinstance(each, nn.modules.dropout._DropoutNd) else vars(each).get("dropout")
        for each in model.modules()
    )
    return any(isinstance(each, float) and each > 0 for each in rates)


def trials_of(task: Task, settings: Settings) -> Iterator[Trial]:
    assert task.problem
    posed = load(task.problem, (), "opgate_problem")
    for name in ("Model", "get_inputs", "get_init_inputs"):
        if not hasattr(posed, name):
            raise Problem(f"{task.problem} has no {name}, which a problem of KernelBench needs")
    sizes = sizes_within(task.problem, settings.memory)
    posed = load(task.problem, sizes, "opgate_problem")
    shrunk = [described(task.problem, sizes)] * bool(sizes)

    def trial(name: str, variation: Variation, drawing: Drawing, rule: Rule | None) -> Trial:
        model = _built(posed.Model, posed.get_init_inputs, settings, variation)
        is_training = not _has_dropout(model)
        torch.manual_seed(settings.seed + zlib.crc32(name.encode()))
        with drawing:
            args = posed.get_inputs()
        remarks = shrunk + ["it was judged after eval(), as dropout is random"] * (not is_training)
        return Trial(
            name,
            model if is_training else model.eval(),
            _placed(list(args), settings.device, _dtype(settings)),
            (solution_of, task, sizes, settings, frozenset(variation.found), is_training),
            rule,
            may_be_probed=rule is None,
            is_smaller=bool(sizes),
            remarks=remarks,
        )

    bound = 1e-4 if _dtype(settings).itemsize > 2 else 1e-2
    yield trial("its own data", Variation(frozenset()), Drawing(False, 1), Rule(bound, bound))
    for scale in (3, 1, 1 / 8):
        signed = trial("data of both signs", Variation(), Drawing(True, scale), None)
        if is_finite(plain_run(signed, signed.args, settings.device)[0]):
            break
    yield signed
    yield trial("larger data", Variation(), Drawing(False, 16), None)

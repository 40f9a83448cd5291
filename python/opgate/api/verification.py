"""verify(): judges a kernel by its reference, in the caller's process."""

import difflib
import functools
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch

from opgate.api import observers
from opgate.api.report import GateFailure, Row
from opgate.api.verified import Failure, Verified
from opgate.contracts import Contract
from opgate.core.storages import copies_of
from opgate.core.tensors import name_of
from opgate.native.binding import engine
from opgate.verifying.functions import arguments_like
from opgate.verifying.options import Options
from opgate.verifying.pairs import Pair
from opgate.verifying.plans import Entry, Plan
from opgate.verifying.probes import EXAMPLE
from opgate.verifying.recordings import Recording
from opgate.verifying.surroundings import read_settings, restored_surroundings, write_settings

Names = str | Iterable[str]
COMPILES = {
    False: (),
    True: ("static",),
    "static": ("static",),
    "dynamic": ("dynamic",),
    "both": ("static", "dynamic"),
}


def word_of(name: str, value: str | torch.dtype | None, words: Sequence[str]) -> str | None:
    word = name_of(value) if isinstance(value, torch.dtype) else value
    if word is not None and word not in words:
        raise ValueError(f"{name} is {value!r}; it must be None, or one of {', '.join(words)}")
    return word


def checked_seed(seed: Any) -> int:
    if not isinstance(seed, int) or not 0 <= seed < 2**48:
        raise ValueError(f"seed is {seed!r}; it must be a whole number from 0 to 2**48 - 1")
    return seed


def listed(value: Any) -> list[Any]:
    return (
        []
        if value is None
        else list(value)
        if isinstance(value, Iterable) and not isinstance(value, str | torch.Tensor)
        else [value]
    )


def _words(value: Any) -> list[str]:
    return [word.strip() for each in listed(value) for word in str(each).split(",")]


def _kinds(probe: Any) -> list[str]:
    known = engine.probe_kinds()
    if isinstance(probe, bool) or probe == "thorough":
        return known if probe else []
    if unknown := [word for word in _words(probe) if word not in known]:
        raise ValueError(
            f"probe holds {unknown[0]!r}; it must be a bool, 'thorough', or any of "
            + ", ".join(known)
        )
    return _words(probe)


def _skipped(skip: Any) -> list[str]:
    known = engine.probe_kinds()
    for word in _words(skip):
        if word not in known and difflib.get_close_matches(word, known, 1, 0.8):
            raise ValueError(
                f"skip holds {word!r}; it must be any of {', '.join(known)}, or a word of a label"
            )
    return _words(skip)


def _require_call(kernel: Any, reference: Any, args: Any, kwargs: Any) -> None:
    for name, function in (("kernel", kernel), ("reference", reference)):
        if not callable(function):
            raise TypeError(f"{name} is a {type(function).__name__}; it must be callable")
    if isinstance(reference, type) and issubclass(reference, Contract):
        raise TypeError(f"reference is a class; call it, as in contracts.{reference().name}()")
    if not isinstance(args, list | tuple):
        raise TypeError(f"args is a {type(args).__name__}; it must be a tuple, such as (x,)")
    if not isinstance(kwargs, Mapping | None):
        raise TypeError(f"kwargs is a {type(kwargs).__name__}; it must be a dict")
    if "OPGATE_IN_WORKER" in os.environ:
        raise RuntimeError(
            "opgate.verify ran while a worker imported its module; call it in a test or a function"
        )


def _completed(
    contract: Contract, args: Sequence[Any], kwargs: dict[str, Any], spec: type | None, seed: int
) -> tuple[Sequence[Any], dict[str, Any], type | None]:
    """With the contract's example and its declaration, where the caller has given none."""
    if not args and not any(isinstance(each, torch.Tensor) for each in kwargs.values()):
        args, drawn = contract.example(seed)
        kwargs = drawn | kwargs
    declared = None if hasattr(spec, "tensors") else contract.declaration((args, kwargs))
    if spec is None or declared is None:
        return args, kwargs, spec or declared
    return args, kwargs, type(spec.__name__, (spec, declared), {})


def _row_of(entry: Entry) -> Row:
    row = Row(entry["name"], entry["outcome"], entry["reason"], entry)
    if row.outcome != "pass":
        return row
    parts = [f"it meets the level {row.level}"] if row.level else []
    if parts and row.smallest_seen is not None:
        parts[0] += f", and an error of {100 * row.smallest_seen:.2g}% in scale would have failed"
    remarks = dict.fromkeys(each["warning"] for each in entry["outputs"] if each.get("warning"))
    entry["reason"] = ". ".join([*parts, *remarks])
    return Row(row.name, row.outcome, entry["reason"], entry)


def _failure_of(plan: Plan, row: Row, settings: dict[str, Any]) -> Failure:
    pair, options = plan.pair, plan.options
    # The caller may go on to change its own.
    tensors = copies_of(pair.arguments)
    kept = plan.tensors | {
        "inputs": {
            label: tensors[label] if each is pair.arguments.get(label) else each
            for label, each in plan.tensors.get("inputs", tensors).items()
        }
    }
    objects = {
        "kernel": pair.kernel.callee,
        "reference": pair.reference.callee,
        "arguments": functools.partial(
            arguments_like,
            pair.reference.template,
            tensors,
            pair.reference.differentiated if pair.has_chosen_gradients else {},
        ),
        "use_the_callers_settings": functools.partial(write_settings, settings),
        "assume": options.assume,
        "spec": options.spec,
        "backward": options.incoming or None,
    }
    plain = {
        "only": row.name,
        "backward": pair.reference.backward and not options.incoming,
        "compile": "both" if len(options.compiles) > 1 else "".join(options.compiles),
        **{
            name: getattr(options, name)
            for name in ("compute_dtype", "accumulate", "scratch", "isolate", "seed")
        },
    }
    return Failure(
        {name: each for name, each in objects.items() if each is not None},
        {name: each for name, each in plain.items() if each},
        kept,
        options.caller,
    )


def _show_in_notebook(report: Verified) -> None:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if hasattr(shell, "kernel"):
        sys.modules["IPython.display"].display(report)


def _report_on(make_pair: Callable[[], Pair], options: Options) -> Verified:
    __tracebackhide__ = True
    with restored_surroundings() as at_the_end:
        pair = make_pair()
        at_the_end += pair.restorers
        plan, settings = Plan(pair, options), read_settings()
        with torch.inference_mode(False), torch.no_grad():
            plan.run()
            rows = list(map(_row_of, plan.entries))
            failed = next((row for row in rows if row.failed), None)
            report = Verified(
                rows,
                [],
                plan.notes,
                _failure_of(plan, failed, settings) if failed and plan.tensors else None,
                plan.declaration,
            )
    observers.tell(report)
    if failed or all(row.outcome == "skip" for row in rows):
        _show_in_notebook(report)
        raise GateFailure(str(report), report) from plan.cause
    return report


def verify(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    probe: bool | Names = True,
    skip: Names = (),
    backward: bool | Mapping[str, torch.Tensor] = False,
    compile: bool | str = False,
    compute_dtype: str | torch.dtype | None = None,
    accumulate: str | torch.dtype | None = None,
    assume: Callable[..., Any] | None = None,
    scratch: str | int | Iterable[str | int] = (),
    spec: type | None = None,
    isolate: bool = False,
    seed: int = 0,
    only: Names | None = None,
) -> Verified:
    """Raises GateFailure unless `kernel` gives what `reference` does, but for rounding.

    Args:
        kernel: Any callable, an `nn.Module` too.
        reference: The same, or one of `opgate.contracts`, which then needs no arguments.
        args: What both get, as copies.
        kwargs: Likewise.
        probe: `False`, `"thorough"`, or the kinds of probe to run.
        skip: Kinds of probe to leave out, or words of their labels.
        backward: Also judges the gradients of the arguments and parameters. It may give the
            incoming ones, as `{"grad_output": tensor}`.
        compile: Also runs the kernel as one graph under inductor: `True` or `"static"`,
            `"dynamic"`, or `"both"`.
        compute_dtype: Declares another precision than the default, such as `"tf32"`.
        accumulate: Declares a narrow running sum, such as `"float16"`.
        assume: Gets the arguments of a probe, and leaves it out by returning `False`.
        scratch: The arguments that the kernel may destroy, by name or by place.
        spec: A class as in a plugin, with declarations, `customize_inputs`, or `compare` and its
            `pre_compare`.
        isolate: Runs the kernel in a worker, so that a crash fails only its row.
        seed: The seed of the random roundings, and of data that is drawn.
        only: The names of the rows to run, such as a failure's.
    """
    __tracebackhide__ = True
    _require_call(kernel, reference, args, kwargs)
    if not isinstance(compile, bool | str) or compile not in COMPILES:
        raise ValueError(
            f"compile is {compile!r}; it must be a bool, 'static', 'dynamic' or 'both'"
        )
    if assume is not None and not callable(assume):
        raise TypeError(f"assume is {assume!r}; it must be callable")
    skipped = _skipped(skip)
    if isinstance(reference, Contract):
        args, kwargs, spec = _completed(
            reference, args, dict(kwargs or {}), spec, checked_seed(seed)
        )
        skipped += reference.unprobed()
    kinds = _kinds(probe)
    if observers.probe is not None:
        probe = observers.probe
        kinds = (kinds or engine.probe_kinds()) if probe else []
    options = Options(
        kinds=kinds,
        skipped=skipped,
        is_thorough=probe == "thorough",
        compiles=COMPILES[compile],
        compute_dtype=word_of("compute_dtype", compute_dtype, engine.compute_dtypes()),
        accumulate=word_of("accumulate", accumulate, engine.accumulators()),
        assume=assume,
        scratch=listed(scratch),
        spec=spec,
        isolate=isolate,
        seed=checked_seed(seed),
        only=[
            name if str(name).startswith(EXAMPLE) else f"{EXAMPLE}@{name}" for name in listed(only)
        ],
        caller=str(sys._getframe(1).f_globals.get("__name__", "__main__")),
        incoming=copies_of(dict(backward)) if isinstance(backward, Mapping) else {},
    )
    return _report_on(lambda: Pair(kernel, reference, args, kwargs or {}, bool(backward)), options)


def verify_result(
    result: Any,
    reference: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    written: Mapping[str, Any] | None = None,
    compute_dtype: str | torch.dtype | None = None,
    accumulate: str | torch.dtype | None = None,
    seed: int = 0,
) -> Verified:
    """As `verify`, for a result that was made elsewhere, such as on an NPU or in a serving log.

    It takes tensors or arrays. `args` and `kwargs` are as they were before that call. If the
    reference writes an argument, `written={"cache": after}` gives what the call left there. A
    random reference cannot judge one result, and is an error.
    """
    __tracebackhide__ = True
    _require_call(Recording, reference, args, kwargs)
    recording = Recording(result, dict(written or {}))
    options = Options(
        compute_dtype=word_of("compute_dtype", compute_dtype, engine.compute_dtypes()),
        accumulate=word_of("accumulate", accumulate, engine.accumulators()),
        seed=seed,
        recording=recording,
    )
    return _report_on(
        lambda: Pair(recording, reference, args, kwargs or {}, backward=False), options
    )

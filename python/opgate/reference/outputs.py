"""A Python golden as the engine's Reference: its values, and the ensemble that judges by it."""

import contextlib
import math
from dataclasses import replace
from typing import Any

import torch

from opgate.core.arguments import labelled_tensors
from opgate.core.errors import HookFailure, Problem, Unable, explain
from opgate.core.nests import labelled
from opgate.core.outlines import key_of
from opgate.core.tensors import Tensors, as_doubles, is_inexact, leaves_of, name_of
from opgate.ensemble.example import Example
from opgate.ensemble.excuses import is_degenerate, why_illegal
from opgate.ensemble.questions import answer
from opgate.native.binding import engine
from opgate.reference.bounds import Bound, bounds_of
from opgate.reference.evaluation import Evaluation, Results, picked
from opgate.reference.verdicts import Ensemble
from opgate.spec.named_contracts import names_a_contract
from opgate.spec.pattern import ITSELF, Pattern, Patterns

SELF_COMPARISON = "the call is compared with itself on the CPU, so a fault in its logic cannot show"


def _failure(source: str, text: str) -> HookFailure:
    return HookFailure(f"the golden ({source}) {text}", "GOLDEN_FAILURE")


def _raised(source: str, error: BaseException) -> Problem:
    advice = ". Name another with golden_api or --plugin" if source == ITSELF else ""
    return (
        error
        if isinstance(error, Problem)
        else _failure(source, f"failed{advice}: {explain(error)}")
    )


def _first_run(evaluate: Evaluation, source: str) -> tuple[Results, bool]:
    """It tells where the golden puts each output. Says whether it ran on the case's own dtypes."""
    try:
        return evaluate(), True
    except BaseException as error:
        for real in (torch.float64, torch.float32):
            with contextlib.suppress(Exception, SystemExit):
                return evaluate(real), False
        raise _raised(source, error) from error


def answer_of(
    patterns: Patterns, call: engine.PythonCall, question: str
) -> engine.PythonAnswer | None:
    with patterns.in_hooks_of(call) as pattern:
        arguments, golden = patterns.arguments_of(call), pattern.golden()
        if golden is None or pattern.is_unfit(golden, call.provider):
            return None
        evaluate = Evaluation(
            golden.run,
            arguments,
            call.written,
            call.returned,
            golden.source == ITSELF,
            pattern.is_aclnn,
        )
        given = labelled_tensors(arguments)
        views = [view for each in arguments for view in each.views]
        outputs = [view.label for view in views if view.role == "output"]

        def function(tensors: Tensors) -> dict[str, Any]:
            own = [each.mapped(lambda _, view: tensors[view.label]) for each in arguments]
            found = _first_run(
                replace(evaluate, arguments=own, keeps_gradients=True), golden.source
            )[0]
            labels = [*(f"result[{i}]" for i in range(len(found.returned))), *call.written]
            return {
                label: each
                for label, each in zip(labels, found.tensors, strict=True)
                if each is not None
            }

        def fits(results: Tensors) -> bool:
            """A golden may merge or split the axes of a passed tensor, but not swap them."""
            shapes = [
                [[size for size in each[label].shape if size != 1] for each in (results, given)]
                for label in results.keys() & given.keys()
            ]
            return all(
                math.prod(a) == math.prod(b) and (len(a) != len(b) or a == b) for a, b in shapes
            )

        return answer(question, function, given, given.keys() - outputs, fits)


def _example_of(evaluate: Evaluation, first: Results, call: engine.PythonCall) -> Example:
    """Its reference changes no argument, and returns the call's outputs in their order."""
    arguments = evaluate.private_arguments()
    given = labelled_tensors(arguments)
    changed = {*evaluate.written, *first.strays}

    def reference(tensors: Tensors) -> dict[str, Any]:
        own = {label: each.clone() if label in changed else each for label, each in tensors.items()}
        result = evaluate.run([each.mapped(lambda _, view: own[view.label]) for each in arguments])
        return dict(labelled(picked(first.sources, leaves_of(result), own), "result"))

    return Example(
        reference,
        given,
        torch.device("cpu"),
        call.compute_dtype or None,
        call.accumulate or None,
    )


def _output_of(
    golden: torch.Tensor, dtypes: list[torch.dtype], bound: Bound
) -> engine.GoldenOutput:
    is_wide_integer = dtypes[0] in (torch.int64, torch.uint64) and not is_inexact(golden)
    return engine.GoldenOutput(
        dtype=name_of(dtypes[0]),
        other_dtypes=list(map(name_of, dtypes[1:])),
        shape=golden.shape,
        values=as_doubles(golden),
        magnitudes=bound[0],
        others=bound[1],
        exact=golden.to(dtypes[0]) if is_wide_integer else None,
    )


def _exempt(target: torch.Tensor) -> engine.GoldenOutput:
    zeros = torch.zeros_like(as_doubles(target))
    return engine.GoldenOutput(
        dtype=name_of(target.dtype), shape=target.shape, values=zeros, is_exempt=True
    )


def _require_usable(first: Results, source: str) -> None:
    if all(each is None for each in first.tensors):
        raise HookFailure(
            f"{source} gave None for every output, so nothing would be judged", "GOLDEN_FAILURE"
        )
    if any(each is None for each in first.returned):
        raise HookFailure(
            f"{source} gave None for a tensor that the call returns", "GOLDEN_FAILURE"
        )
    if first.strays and source != ITSELF:
        raise _failure(
            source,
            f"changes {', '.join(first.strays)}, which is not declared as written; declare it in "
            "the case or the spec, or let the golden work on a copy",
        )


def make_reference(patterns: Patterns, call: engine.PythonCall) -> engine.GoldenResults:
    with patterns.in_hooks_of(call) as pattern:
        return _reference_of(patterns, pattern, call)


def _reference_of(
    patterns: Patterns, pattern: Pattern, call: engine.PythonCall
) -> engine.GoldenResults:
    arguments = patterns.arguments_of(call)
    golden = pattern.golden()
    assert golden is not None
    source = golden.source
    evaluate = Evaluation(
        golden.run, arguments, call.written, call.returned, source == ITSELF, pattern.is_aclnn
    )
    first, is_as_given = _first_run(evaluate, source)
    returned = len(first.returned)
    if pattern.is_unfit(golden, call.provider):
        outputs = [_exempt(each) for each in first.tensors if each is not None]
        return engine.GoldenResults(outputs=outputs, returned=returned, is_callee=True)
    _require_usable(first, source)
    patterns.outlines[key_of(call)] = first.outline

    given = labelled_tensors(arguments)
    targets = [None] * returned + [given[label] for label in call.written]
    labels = [None if each is None else f"result[{i}]" for i, each in enumerate(first.tensors)]
    try:
        example = _example_of(evaluate, first, call)
        # Its own scatter would pass for rounding noise, and excuse any result.
        if example.is_random():
            raise _failure(source, "draws random numbers, and gives other results each time")
        if is_as_given:
            example.run.dtypes.update(
                {label: each.dtype for label, each in labelled(first.tensors, "result")}
            )
        if call.is_learnt and (reason := why_illegal(example)):
            raise Unable(reason)
        # A plugin's golden may well compute in float32 and never convert back.
        is_open = golden.is_plugin or names_a_contract(source) or not is_as_given
        dtypes = {
            label: example.dtypes_of(label)[: None if is_open else 1]
            if target is None
            else [target.dtype]
            for label, target in zip(labels, targets, strict=True)
            if label
        }
        ensemble, levels = example.golden_for({label: each[0] for label, each in dtypes.items()})
        bounds = bounds_of(ensemble, levels[0])
    except BaseException as error:
        raise _raised(source, error) from error

    outputs = [
        _output_of(example.run.outputs[label], dtypes[label], bounds[label])
        if label
        else _exempt(given[call.written[i - returned]])
        for i, label in enumerate(labels)
    ]
    warnings = [SELF_COMPARISON] * pattern.is_under_test(golden, call.provider)
    warnings += pattern.warnings(arguments)
    warnings += [example.reference.remark] * (not example.reference.is_in_float64)
    if source == ITSELF:
        warnings += [
            f"{label} is declared as written, but the call leaves it as it was"
            for label in first.unchanged
        ]
    return engine.GoldenResults(
        outputs=outputs,
        returned=returned,
        warnings=warnings,
        knows_case=pattern.tells_case_name(golden),
        is_degenerate=is_degenerate(example),
        ensemble=Ensemble(example, labels, lambda: patterns.in_hooks_of(call), call),
    )

"""A Python golden's values and magnitudes, as the engine's Reference."""

import torch

from opgate.core.arguments import Argument, labelled_tensors
from opgate.core.errors import HookFailure
from opgate.core.tensors import as_doubles, is_inexact, name_of
from opgate.native.binding import engine
from opgate.reference.evaluation import Evaluation
from opgate.reference.golden_runs import GoldenRuns, run_as_given
from opgate.spec.pattern import ITSELF, Pattern

SELF_COMPARISON = "the call is compared with itself on the CPU, so a fault in its logic cannot show"


def warnings_for(runs: GoldenRuns, source: str, is_under_test: bool) -> list[str]:
    texts = [SELF_COMPARISON] * is_under_test
    if runs.precise.real != torch.float64:
        texts.append(
            "the golden does not run in float64, so it ran in "
            f"{name_of(runs.precise.real) if runs.precise.real else 'the dtypes of the case'}"
        )
    if source == ITSELF:
        texts += [
            f"{label} is declared as written, but the call leaves it as it was"
            for label in runs.precise.results.unchanged
        ]
    return texts


def dtypes_of_result(
    runs: GoldenRuns, index: int, golden: torch.Tensor, inputs: set[torch.dtype], is_plugin: bool
) -> list[torch.dtype]:
    """The dtype that a returned tensor must have, then those that it may have instead."""
    own = runs.own.tensors[index] if runs.own else None
    dtype = (golden if own is None else own).dtype
    # A plugin's golden may well compute in float32 and never convert back.
    is_widened = (
        is_plugin
        and dtype.itemsize >= 4
        and not (dtype == torch.float64 and runs.is_float32_within(index, golden))
    )
    if not is_inexact(golden) or not (own is None or is_widened):
        return [dtype]
    others = inputs | ({torch.float32} if own is None or dtype == torch.float64 else set())
    return [dtype, *(each for each in others if each.is_complex == dtype.is_complex)]


def describe_output(
    runs: GoldenRuns,
    index: int,
    golden: torch.Tensor,
    dtypes: list[torch.dtype],
    before: torch.Tensor | None,
) -> engine.GoldenOutput:
    """`before` is what an in-place tensor held."""
    dtype = dtypes[0]
    magnitudes, others = runs.bound(index, golden)
    if (
        magnitudes is not None
        and dtypes == [torch.float64]
        and runs.is_float32_within(index, golden)
    ):
        magnitudes = magnitudes * 2.0**29
    if (
        magnitudes is not None
        and before is not None
        and as_doubles(before).numel() == magnitudes.numel()
    ):
        magnitudes = torch.where(runs.untouched(index, golden, before), 0, magnitudes.reshape(-1))
    is_wide_integer = dtype in (torch.int64, torch.uint64) and not is_inexact(golden)
    return engine.GoldenOutput(
        dtype=name_of(dtype),
        other_dtypes=sorted(map(name_of, dtypes[1:])),
        shape=golden.shape,
        values=as_doubles(golden),
        magnitudes=magnitudes,
        others=others,
        exact=golden.to(dtype) if is_wide_integer else None,
    )


def describe_exempt(target: torch.Tensor) -> engine.GoldenOutput:
    zeros = torch.zeros_like(as_doubles(target))
    return engine.GoldenOutput(
        dtype=name_of(target.dtype), shape=target.shape, values=zeros, is_exempt=True
    )


def make_reference(
    pattern: Pattern, arguments: list[Argument], call: engine.PythonCall
) -> engine.GoldenResults:
    provider, written = call.provider, call.written
    golden = pattern.golden()
    assert golden is not None
    is_itself = golden.source == ITSELF
    evaluate = Evaluation(
        golden.run, arguments, written, call.returned, is_itself, pattern.is_aclnn
    )
    if pattern.is_unfit(golden, provider):
        own = run_as_given(evaluate, golden.source)
        outputs = [describe_exempt(each) for each in own.tensors if each is not None]
        return engine.GoldenResults(outputs=outputs, returned=len(own.returned), is_callee=True)
    runs = GoldenRuns(evaluate, golden.source)
    results = runs.precise.results
    if all(each is None for each in results.tensors):
        raise HookFailure(
            f"{golden.source} gave None for every output, so nothing would be judged",
            "GOLDEN_FAILURE",
        )
    given = labelled_tensors(arguments)
    in_place = labelled_tensors([each for each in arguments if each.role == "in_place"])
    input_dtypes = {each.dtype for each in given.values() if is_inexact(each)}

    entries = []
    for index, tensor in enumerate(results.returned):
        if tensor is None:
            raise HookFailure(
                f"{golden.source} gave None for a tensor that the call returns", "GOLDEN_FAILURE"
            )
        dtypes = dtypes_of_result(runs, index, tensor, input_dtypes, golden.is_plugin)
        entries.append(describe_output(runs, index, tensor, dtypes, None))
    for label, tensor in zip(written, results.written, strict=True):
        if tensor is None:
            entries.append(describe_exempt(given[label]))
        else:
            entries.append(
                describe_output(
                    runs, len(entries), tensor, [given[label].dtype], in_place.get(label)
                )
            )
    warnings = warnings_for(runs, golden.source, pattern.is_under_test(golden, provider))
    return engine.GoldenResults(outputs=entries, returned=len(results.returned), warnings=warnings)

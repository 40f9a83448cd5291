"""Decides which of a kernel's results stand for which of the reference's."""

import torch

from opgate.core.storages import is_plain
from opgate.core.tensors import Tensors, name_of
from opgate.verifying.functions import gradient_label, is_result
from opgate.verifying.judges import Judge
from opgate.verifying.launcher import Launched
from opgate.verifying.pairs import Pair


def _as_codes(result: torch.Tensor, wanted: torch.dtype | None) -> torch.Tensor:
    """Libraries give 4-bit floats and their scales as plain bytes."""
    is_raw = result.dtype == torch.uint8 and is_plain(result)
    has_codes = wanted is not None and name_of(wanted) in ("float4_e2m1fn_x2", "float8_e8m0fnu")
    return result.view(wanted) if wanted and is_raw and has_codes else result


def matched(
    pair: Pair, judge: Judge, launched: Launched, scratch: list[str], unchecked: list[str]
) -> tuple[Tensors, list[str]]:
    """The results to judge, and the labels that they must have. Adds to `unchecked`."""
    ours, theirs = pair.kernels_state.keys(), pair.references_state.keys()
    results, outputs = launched.results, judge.first.run.outputs
    alone = {each for label in theirs - ours for each in (label, gradient_label(label))}
    # A module may keep a table, or its last weights, in any form or not at all.
    alone |= {
        label
        for label in judge.remarks.private
        if label not in launched.remarks.replaced | (ours & theirs)
        or results.get(label, outputs[label]).shape != outputs[label].shape
    }
    unchecked += [
        f"{label}, of which the kernel has no counterpart"
        for label in judge.labels
        if label in alone
    ]
    unchecked += [
        f"{gradient_label(label)}, of which the reference has no counterpart"
        for label in ours - theirs
        if gradient_label(label) in results
    ]
    wanted = [label for label in judge.labels if label not in alone and label not in scratch]
    omitted = launched.remarks.omitted | judge.remarks.omitted
    if launched.may_omit_results and any(is_result(each) and each in results for each in wanted):
        unchecked += [
            f"{label}, for which one side gives None"
            for label in dict.fromkeys([*wanted, *results])
            if label in omitted
        ]
        wanted = [label for label in wanted if label not in omitted]
        results = {label: each for label, each in results.items() if label not in omitted}
    expected, returned = (list(filter(is_result, each)) for each in (wanted, results))
    # Where the reference returns nothing, or only what it has written, the kernel need not.
    only_writes = all(judge.remarks.returned_arguments.get(label) in wanted for label in expected)
    if (
        only_writes
        and (not expected or all(each in launched.remarks.returned_arguments for each in returned))
        and returned != expected
    ):
        wanted, returned = [label for label in wanted if not is_result(label)], []
    return {
        label: _as_codes(each, judge.first.run.dtypes.get(label))
        for label, each in results.items()
        if label in wanted or label in returned
    }, wanted

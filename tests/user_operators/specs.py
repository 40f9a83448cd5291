"""A plugin with each member, and with each way of getting one wrong."""

import numpy as np
import torch


def double(x):
    return x * 2


def nearly_double(x):
    return x * 2.002


def reversed_double(x):
    return (x * 2).flip(0)


def lookup(table, rows):
    return table[rows]


def rounds(x, scale):
    return (x * (1 / scale)).round().to(torch.int8)


def off_by_one(x, scale):
    return rounds(x, scale) + 1


# An operator for each spec.
plain = dotted = called = with_extras = broken = broken_compare = described = double
graphed = misspelt = bad_tolerance = no_third_party = crossed = vague = double
too_far = tolerated = compared = crossed_badly = nearly_double
sorted_first = reversed_double
customized = declared = broken_inputs = lookup
boundary = rounds
quant = not_quant = off_by_one


class Double:
    def golden(x, **kwargs):
        return x + x


class PlainTestSpec(Double):
    pass


class TooFarTestSpec(Double):
    pass


class DottedTestSpec:
    golden = "specs.double"


class CalledTestSpec:
    class golden:
        def __call__(self, x):
            return (x.float() * 2).numpy()


class WithExtrasTestSpec:
    def golden(x, **kwargs):
        return x * kwargs["factor"]


class BrokenTestSpec:
    def golden(x):
        return 1 / 0


class BrokenCompareTestSpec(Double):
    def compare(result, golden):
        raise SystemExit(0)


class VagueTestSpec(Double):
    def compare(result, golden):
        return {"pass": "no"}


class BrokenInputsTestSpec:
    def customize_inputs(table, rows):
        rows.no_such_method()


class MisspeltTestSpec:
    def customise_inputs(x):
        pass


class BadToleranceTestSpec:
    tolerance = {"float32": {"rtoll": 1}}


class ToleratedTestSpec(Double):
    tolerance = {"float32": {"standard": "isclose", "rtol": 0.01}}


class ComparedTestSpec(Double):
    def compare(result, golden, **kwargs):
        error = float(np.abs(result - golden).max())
        return [
            {
                "pass": error < 1e-4,
                "precision": 50,
                "error_info": "too far for me",
                "diff_indices": [3],
                "metrics": {"largest": error},
            }
        ]


class SortedFirstTestSpec(Double):
    def pre_compare(result, golden):
        return np.sort(result, axis=None), np.sort(golden, axis=None)


class Lookup:
    def golden(table, rows):
        return table.index_select(0, rows)


class CustomizedTestSpec(Lookup):
    def customize_inputs(table, rows):
        rows.copy_(torch.randint(len(table), rows.shape))


class DeclaredTestSpec(Lookup):
    tensors = {"table": "N D", "rows": {"shape": "T", "indexes": "N", "distinct": True}}
    constraints = {"D must be even": lambda D: D % 2 == 0}


class DescribedTestSpec(Double):
    def describe(columns):
        return {"shapes": [(int(columns["tokens"]), 3)], "dtypes": [torch.float16]}


class GraphedTestSpec(Double):
    class torch_graph(torch.nn.Module):
        def forward(self, x):
            return x * 3


class NoThirdPartyTestSpec(Double):
    tolerance = {"float32": {"standard": "cross_check"}}


class CrossedTestSpec(NoThirdPartyTestSpec):
    third_party = "specs.double"


class CrossedBadlyTestSpec(CrossedTestSpec):
    pass


class Quantize:
    def golden(x, scale):
        return (x / scale).round().to(torch.int8)


class Quant(Quantize):
    tolerance = {"int8": {"standard": "quant"}}


__spec__ = {"specs.boundary": "Quantize", "specs.not_quant": "Quantize", "specs.quant": "Quant"}

"""The goldens of attention and matmul that need no Python: their values, and their verdicts."""

import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pytest
import torch
from contracts import flash, products
from contracts.proofs import contracts
from support import ACLNN_RUNNER, BUILD, IS_FULL, SOURCE, run

GIVEN = [f"--headers={Path(__file__).parent}", f"--lib={BUILD}/tests/libgiven_results.so"]
EXAMPLE = SOURCE / "examples/contracts"
NO_PYTHON = "--python=/no/such/python"
FOUR_BITS = {"int4": "int4", "uint4": "uint4", "mxfp4": "float4_e2m1", "nvfp4": "float4_e2m1"}
UNEVEN = {"B": 3, "H": 2, "G": 2, "Q": 270, "K": 290, "D": 24, "E": 40}


@dataclass
class Case:
    name: str
    options: dict
    shapes: dict = field(default_factory=dict)
    dtype: torch.dtype = torch.bfloat16
    cells: dict = field(default_factory=dict)

    @property
    def contract(self):
        elements = {"word_bits": 4} if self.name == "matmul" else {}
        return getattr(contracts, self.name)(**self.options, **elements, shapes=self.shapes)

    def _dtype_of(self, name, operand):
        if four_bits := FOUR_BITS.get(self.options.get(f"{name}_format")):
            return four_bits
        return str(operand.dtype or (torch.int32 if operand.holds else self.dtype))

    def row(self, title, first_bytes=0):
        sizes = self.contract.sizes()
        inputs, outputs = (
            list(each.items()) for each in (self.contract.operands(), self.contract.results())
        )
        slots = inputs + [None] * (8 - len(inputs)) + outputs + [None] * (2 - len(outputs))
        options = ", ".join(f"{key}={value!r}" for key, value in self.options.items())
        return self.cells | {
            "testcase_name": title,
            "api_name": "aclnnGiven",
            "tensor_view_shapes": repr(
                [each and tuple(each[1].shape_at(sizes) or [1]) for each in slots]
            ),
            "tensor_dtypes": repr([self._dtype_of(*each) if each else "float32" for each in slots]),
            "attributes": repr({"file": f"{title}.bin", "firstBytes": first_bytes}),
            "golden_api": f"opgate.contracts.{self.name}({options})",
        }

    def inputs(self, title):
        """As the contract takes them at 4 bits."""
        tensors = []
        for number, (name, operand) in enumerate(self.contract.operands().items()):
            (file,) = Path("data", title).glob(f"input_{number}_*")
            tensor = torch.load(file)
            if kind := FOUR_BITS.get(self.options.get(f"{name}_format")):
                codes = (
                    torch.stack([tensor.view(torch.uint8) >> shift & 15 for shift in (0, 4)], -1)
                    .flatten(-2)
                    .long()
                )
                values = {"int4": (codes ^ 8) - 8, "uint4": codes}.get(kind, products.E2M1[codes])
                tensor = values.to(operand.dtype)
            tensors.append(tensor)
        return tensors


def prepare(cases, what):
    rows = [case.row(title) for title, case in cases.items()]
    flags = "--no-prof", f"--dump={what}", "--dump-format=pt", "--manual-data-dirs=data", NO_PYTHON
    assert run(ACLNN_RUNNER, rows, *GIVEN, *flags).status == 0


def judged(kernels):
    """By the title of a case and its kernel: the result row."""
    prepare({title: case for title, (case, _) in kernels.items()}, "in")
    rows = []
    for title, (case, kernel) in kernels.items():
        made = kernel(*case.inputs(title))
        made = made if isinstance(made, tuple) else (made.to(case.dtype),)
        parts = [each.contiguous().view(torch.uint8).numpy().tobytes() for each in made]
        Path(f"{title}.bin").write_bytes(b"".join(parts))
        rows.append(case.row(title, len(parts[0])))
    return {row["testcase_name"]: row for row in run(ACLNN_RUNNER, rows, *GIVEN, NO_PYTHON).rows}


ATTENTIONS = [
    {},
    {"layout": "BSHD", "causal": "top_left", "scale": 0.3, "lse": True, "lse_layout": "SH"},
    {"causal": "bottom_right", "window": 9, "window_counts_query": True, "softcap": 2.0},
    {"window": (3, 5), "diagonal": "bottom_right", "sinks": True, "lse": True, "lse_base": 2},
    {"layout": "THD", "causal": "bottom_right", "lse": True, "empty_lse": torch.inf},
    {"layout": "THD", "pages": "PHSD", "causal": "bottom_right", "lse": True, "lse_layout": "SH"},
    {"layout": "BSHD", "pages": "PSHD"},
    *(
        {"alibi": True, "alibi_bias": each, "softcap": 9.0, "diagonal": "bottom_right", "lse": True}
        for each in ("distance", "key", "key_less_query", "key_less_last")
    ),
]
PRODUCTS = [
    {"batched": True, "biased": True},
    {"grouped": True, "biased": True, "b_format": "int4", "b_block": 64},
    *({"activation": each} for each in ("relu", "silu", "gelu", "gelu_tanh", "gelu_quick")),
    *(
        {"a_format": each, "b_format": each}
        for each in ("int8", "fp8", "fp8_e5m2", "fp8_fnuz", "mxfp8", "mxfp4", "nvfp4")
    ),
    {"a_format": "fp8", "b_format": "fp8", "a_block": 128, "b_block": (128, 128), "batched": True},
    {"a_format": "int8", "b_format": "uint4", "a_block": "vector", "b_block": "vector"},
    *(
        {"b_format": "uint4", "zeros": each}
        for each in ("subtracted", "subtracted_less_one", "added", "minimum")
    ),
]


def test_each_gives_what_its_python_twin_does():
    cases = [Case("attention", each, UNEVEN | {"P": 30}, torch.float64) for each in ATTENTIONS]
    cases += [Case("matmul", each, {"M": 270, "N": 130}, torch.float64) for each in PRODUCTS]
    cases.append(Case("matmul", {}, {"M": 3, "N": 600, "K": 4100}, torch.float64))
    cases = {f"case{number}": each for number, each in enumerate(cases)}
    prepare(cases, "in,golden")
    for title, case in cases.items():
        inputs = [
            each.double() if each.is_floating_point() or each.dtype == torch.int8 else each
            for each in case.inputs(title)
        ]
        twin = case.contract(*inputs)
        for number, each in enumerate(twin if isinstance(twin, tuple) else [twin]):
            (file,) = Path("data", title).glob(f"golden_{number}_*")
            torch.testing.assert_close(
                torch.load(file), each, rtol=1e-10, atol=1e-10, msg=f"{title} is not its twin"
            )


def ranges(*given):
    return {"input_data_ranges": repr([*given, *[(-1, 1)] * (10 - len(given))])}


def sdpa(q, k, v):
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, enable_gqa=True)


def eager(q, k, v):
    return ((q * q.shape[-1] ** -0.5) @ k.mT).softmax(-1) @ v


def split(a, b):
    return sum(
        products.plain(*each).float() for each in zip(a.chunk(4, 1), b.chunk(4), strict=True)
    )


def test_correct_kernels_pass():
    causal = {"causal": "bottom_right"}
    everything = causal | {"window": 20, "softcap": 5.0, "alibi": True, "sinks": True, "lse": True}
    attentions = [
        (causal, UNEVEN, partial(flash.flash, **causal)),
        (everything, UNEVEN, partial(flash.flash, **causal, left=20, softcap=5.0, lse=True)),
        (
            {"layout": "THD", "lse": True} | causal,
            UNEVEN,
            partial(flash.packed, **causal, lse=True),
        ),
        ({"pages": "PSHD"}, {"Q": 1, "G": 4}, flash.paged),
        ({}, {"B": 1, "H": 1, "Q": 8, "K": 4099}, sdpa),
        ({}, {"K": 3}, eager),
        ({}, {}, eager),
    ]
    matmuls = [
        ({}, {"K": 4100}, products.plain),
        ({}, {"K": 1024}, split),
        ({}, {"K": 1}, torch.matmul),
        ({"biased": True, "activation": "gelu_tanh"}, {}, products.with_epilogue),
        ({"biased": True, "activation": "relu"}, {}, lambda a, b, bias: (a @ b + bias).relu()),
        (
            {"a_format": "fp8", "b_format": "fp8", "a_block": 128, "b_block": (128, 128)},
            {},
            products.by_blocks,
        ),
    ]
    kernels = []
    for dtype in (torch.bfloat16, torch.float16, torch.float32) * (8 if IS_FULL else 1):
        for cells in ({}, ranges((0, 3), (0, 3), (0, 1)), ranges((-12, 12), (-12, 12), (1, 2))):
            kernels += [
                (Case("attention", *each[:2], dtype, cells), each[2]) for each in attentions
            ]
        for cells in ({}, ranges((0, 1), (0, 1))):
            kernels += [(Case("matmul", *each[:2], dtype, cells), each[2]) for each in matmuls]
    rows = judged({f"case{number}": each for number, each in enumerate(kernels)})
    assert [
        (case, row["reason"])
        for (case, _), row in zip(kernels, rows.values(), strict=True)
        if row["outcome"] != "pass"
    ] == []


def test_wrong_kernels_fail():
    causal = {"causal": "bottom_right"}
    kernels = {
        f"attention_{fault}": (
            Case("attention", causal, UNEVEN),
            partial(flash.flash, **causal, fault=fault),
        )
        for fault in flash.FAULTS
    }
    large = Case("attention", causal, UNEVEN, cells=ranges((-20, 20), (-20, 20)))
    kernels["attention_no_maximum"] = large, kernels["attention_no_maximum"][1]
    kernels |= {
        f"matmul_{fault}": (Case("matmul", {}, {"K": 1000}), partial(products.plain, fault=fault))
        for fault in products.FAULTS
    }
    kernels["narrow_result"] = (
        Case("attention", causal | {"lse": True}, UNEVEN),
        lambda *each: (
            flash.flash(*each, **causal),
            flash.flash(*each, **causal, lse=True)[1].bfloat16().float(),
        ),
    )
    rows = judged(kernels)
    assert {title: row["outcome"] for title, row in rows.items()} == dict.fromkeys(kernels, "fail")


def test_a_declared_precision_is_held_to():
    def tf32(a, b):
        return torch.matmul(
            *((each.view(torch.int32) & -0x2000).view(torch.float32) for each in (a, b))
        )

    rows = judged(
        {
            "undeclared": (Case("matmul", {}, dtype=torch.float32), tf32),
            "tf32": (Case("matmul", {}, {}, torch.float32, {"compute_dtype": "tf32"}), tf32),
            "pinned": (Case("attention", {}, cells={"compute_dtype": "float32"}), flash.flash),
            "narrow": (
                Case("matmul", {}, {"K": 64}, cells={"compute_dtype": "bfloat16"}),
                partial(products.plain, fault="narrow_sum"),
            ),
        }
    )
    assert [row["outcome"] for row in rows.values()] == ["fail", "pass", "fail", "pass"]


def gate_example(name, *flags):
    library = f"--lib={BUILD}/examples/libexample_{name}.so"
    return run(ACLNN_RUNNER, EXAMPLE / "cases.csv", f"--headers={EXAMPLE}", library, *flags)


def test_the_example_is_gated_from_a_header_and_a_case_file():
    result = gate_example("kernels", "--probe", NO_PYTHON)
    assert result.status == 0
    assert result.column("outcome").count("pass") > 60
    assert gate_example("faulty_kernels", NO_PYTHON).column("outcome") == ["fail"] * 3


def test_with_a_plugin_the_python_twins_judge():
    Path("other.py").write_text("class AclnnOtherTestSpec: ...")
    assert gate_example("kernels", "--plugin=other.py").column("outcome") == ["pass"] * 3
    assert gate_example("faulty_kernels", "--plugin=other.py").column("outcome") == ["fail"] * 3


@pytest.mark.parametrize("is_native", [True, False])
def test_a_case_that_does_not_fit_its_contract_says_why(is_native):
    row = Case("attention", {}).row("")
    more = "" if is_native else ", head_order=grouped"
    wrong = {
        "layout=SBHD": "layout .*'SBHD'; it must be one of .*BSHD",
        "sinks=True": r"inputs are \(q, k, v, sink_logits\); those of the case are \(t0, t1, t2\)",
        "scale=alpha": "scale .*'alpha'; it must be .*a number",
        "causal=True True": "expected ',' or '\\)'",
        "lse=True": r"outputs are \(out, \w+\); those of the case are \(out\)",
    }
    rows = [
        row
        | {
            "testcase_name": f"case{len(each)}{each[0]}",
            "golden_api": f"opgate.contracts.attention({each}{more})",
        }
        for each in wrong
    ]
    result = run(ACLNN_RUNNER, rows, *GIVEN)
    assert result.column("outcome") == ["invalid"] * len(wrong)
    for reason, pattern in zip(result.column("reason"), wrong.values(), strict=True):
        assert re.search(pattern, reason), reason

"""Which level a kernel meets, what a declaration changes, and what a pass could have seen."""

import pytest
import torch
import torch.nn.functional as F
from user_kernels import tensor_cores
from user_kernels.first.common import product, store
from user_kernels.zoo import DTYPES, normal, opgate, row_of


def matmul(a, b):
    return a @ b


def exact_matmul(a, b):
    return (a.float() @ b.float()).to(a.dtype)


def norm(x, weight):
    return (F.rms_norm(x.float(), x.shape[-1:], eps=1e-6) * weight.float()).to(x.dtype)


def norm_that_rounds_first(x, weight):
    return F.rms_norm(x.float(), x.shape[-1:], eps=1e-6).to(x.dtype) * weight


def rotate(x, positions, frequencies, angle_dtype=torch.float32):
    angle = (positions[:, None].float() * frequencies).to(angle_dtype).float()
    a, b = x.float().chunk(2, -1)
    return torch.cat([a * angle.cos() - b * angle.sin(), b * angle.cos() + a * angle.sin()], -1).to(
        x.dtype
    )


def gated_update(state, k, v, gate, narrow_gate=False):
    beta = gate.float().sigmoid()
    beta = beta.to(gate.dtype).float() if narrow_gate else beta
    delta = (v.float() - torch.einsum("hvk,hk->hv", state, k.float())) * beta[:, None]
    return state + delta[..., None] * k.float()[:, None]


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_row_names_the_finest_level_that_was_met(dtype):
    a, b = normal(dtype, (32, 4096), (4096, 32))

    def split_k(a, b):
        parts = zip(a.chunk(4, 1), b.chunk(4), strict=True)
        return sum(exact_matmul(*each).float() for each in parts).to(dtype)

    assert row_of(exact_matmul, matmul, (a, b)).level == "float32"
    assert row_of(split_k, matmul, (a, b)).level == "operands"
    assert row_of(split_k, matmul, (a, b), compute_dtype="float32").outcome == "fail"
    x, weight = normal(dtype, (64, 256), (256,))
    assert row_of(norm_that_rounds_first, norm, (x, weight)).level == "steps"
    # Here the reference writes that cast itself.
    assert row_of(norm_that_rounds_first, norm_that_rounds_first, (x, weight)).level == "operands"
    assert row_of(norm, norm_that_rounds_first, (x, weight)).level == "float32"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("options", [{}, {"compute_dtype": "bfloat16"}, {"compute_dtype": "tf32"}])
def test_no_compute_dtype_excuses_a_lost_term_or_a_scale(dtype, options):
    a, b = normal(dtype, (32, 4096), (4096, 32))
    row = row_of(lambda a, b: exact_matmul(a[:, :-1], b[:-1]), matmul, (a, b), **options)
    assert row.outcome == "fail"
    assert "compute_dtype" not in row.reason
    attention, qkv = F.scaled_dot_product_attention, normal(dtype, *[(1, 4, 128, 64)] * 3)
    assert row_of(attention, attention, qkv, **options).outcome == "pass"
    assert row_of(lambda *x: attention(*x) * 1.03, attention, qkv, **options).outcome == "fail"


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_costly_16_bit_step_fails_until_it_is_declared_and_is_never_advised(dtype):
    (x,), frequencies = normal(dtype, (64, 64)), 1e4 ** -torch.linspace(0, 1, 32)
    state, (k, v, gate) = torch.randn(6, 32, 32), normal(dtype, (6, 32), (6, 32), (6,))
    for kernel, reference, args in (
        (lambda *x: rotate(*x, dtype), rotate, (x, torch.arange(64), frequencies)),
        (lambda *x: gated_update(*x, True), gated_update, (state, k / 6, v, gate)),
    ):
        row = row_of(kernel, reference, args)
        assert row.outcome == "fail"
        assert "compute_dtype" not in row.reason
        assert row_of(kernel, reference, args, compute_dtype=dtype).level == "steps"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("tile", [1, 32])
def test_a_narrow_accumulator_fails_until_it_is_declared(dtype, tile):
    args = normal(dtype, (32, 1024), (1024, 32))

    def kernel(a, b):
        return product(a, b, tile, dtype).to(dtype)

    row = row_of(kernel, matmul, args)
    assert (row.outcome, "accumulate" in row.reason) == ("fail", False)
    assert row_of(kernel, matmul, args, accumulate=dtype).outcome == "pass"
    assert row_of(lambda *x: kernel(*x) * 1.2, matmul, args, accumulate=dtype).outcome == "fail"


def test_sums_of_whole_numbers_are_exact_while_16_bits_hold_them():
    def split_k(a, b):
        parts = zip(a.chunk(4, 1), b.chunk(4), strict=True)
        return sum(exact_matmul(*each).float() for each in parts).bfloat16()

    torch.manual_seed(0)
    small, large = ([torch.randint(-n, n + 1, (256, 256)).bfloat16() for _ in "ab"] for n in (1, 9))
    assert row_of(split_k, matmul, large).level == "operands"
    assert row_of(split_k, matmul, small).level == "float32"
    assert (
        row_of(lambda a, b: a @ b + torch.eye(256).bfloat16() / 64, matmul, small).outcome == "fail"
    )


def test_a_float32_result_that_went_through_16_bits_fails():
    args = normal(torch.bfloat16, (32, 256), (256, 32))

    def rounds(a, b):
        return (a @ b).float()

    assert "fit bfloat16" in row_of(rounds, lambda a, b: a.float() @ b.float(), args).reason
    assert row_of(rounds, rounds, args).outcome == "pass"


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_truncating_store_fails_even_in_one_row(dtype):
    def kernel(x, weight):
        return store(F.rms_norm(x.float(), (1024,), weight.float(), 1e-6), dtype, truncate=True)

    assert "toward zero" in row_of(kernel, norm, normal(dtype, (1, 1024), (1024,))).reason


@pytest.mark.parametrize("terms", [256, 16384])
@pytest.mark.parametrize("draw", [torch.randn, torch.rand])
@pytest.mark.parametrize(
    ("dtype", "core", "promoted_every"),
    [
        (torch.float16, tensor_cores.V100, None),
        (torch.float16, tensor_cores.A100, None),
        (torch.bfloat16, tensor_cores.A100, None),
        (torch.bfloat16, tensor_cores.H100, None),
        (torch.float8_e4m3fn, tensor_cores.H100_FLOAT8, 128),
    ],
)
def test_tensor_cores_pass(dtype, core, promoted_every, draw, terms):
    torch.manual_seed(terms)
    args = draw(16, terms).to(dtype), draw(terms, 16).to(dtype)
    result = tensor_cores.product(*args, core, promoted_every)
    for out in (torch.float32, dtype if dtype in DTYPES else torch.bfloat16):
        opgate.verify_result(
            result.to(out),
            lambda a, b, out=out: (a.float() @ b.float()).to(out),
            args,
        )


@pytest.mark.parametrize("out", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("draw", [torch.randn, torch.rand])
def test_hoppers_single_float8_accumulator_fails_until_it_is_declared(draw, out):
    torch.manual_seed(0)
    args = draw(32, 4096).to(torch.float8_e4m3fn), draw(4096, 32).to(torch.float8_e4m3fn)
    result = tensor_cores.product(*args, tensor_cores.H100_FLOAT8).to(out)
    one = torch.ones(())
    for reference in (
        lambda a, b: (a.float() @ b.float()).to(out),
        lambda a, b: torch._scaled_mm(a, b.T.contiguous().T, one, one, out_dtype=out),
    ):
        assert row_of(lambda a, b: result, reference, args).outcome == "fail"
        assert (
            row_of(lambda a, b: result, reference, args, accumulate="hopper_fp8").outcome == "pass"
        )


def test_tf32_is_advised_only_for_the_errors_of_tf32():
    args = normal(torch.float32, (32, 512), (512, 32))

    def kernel(a, b):
        return tensor_cores.product(a, b, tensor_cores.H100_TF32)

    row = row_of(kernel, matmul, args)
    assert (row.outcome, 'compute_dtype="tf32"' in row.reason) == ("fail", True)
    assert row_of(kernel, matmul, args, compute_dtype="tf32").level == "tf32"
    for wrong in (
        lambda a, b: a @ b * 0.9993,
        lambda a, b: a @ b + torch.randn(32, 32) / 200,
        lambda a, b: kernel(a[:, 1:], b[1:]),
    ):
        row = row_of(wrong, matmul, args)
        assert (row.outcome, "tf32" in row.reason) == ("fail", False)


@pytest.mark.parametrize("dtype", [*DTYPES, torch.float32])
@pytest.mark.parametrize(
    ("reference", "shapes"),
    [
        (matmul, [(64, 512), (512, 64)]),
        (matmul, [(1, 64), (64, 3)]),
        (norm, [(1, 300), (300,)]),
        (norm, [(300, 300), (300,)]),
        (F.scaled_dot_product_attention, [(1, 2, 64, 32)] * 3),
        (torch.add, [(50,), (50,)]),
        (torch.flipud, [(9, 9)]),
    ],
)
def test_the_error_that_a_pass_names_does_fail(reference, shapes, dtype):
    args = normal(dtype, *shapes)
    seen = row_of(reference, reference, args).smallest_seen
    assert 0 < seen <= 16 * torch.finfo(dtype).eps + 2e-5
    golden = reference(*(each.double() for each in args)) if reference is not norm else None
    golden = norm(*(each.float() for each in args)).double() if golden is None else golden
    for factor in (1 + seen, 1 - 2 * seen):
        assert (
            row_of(lambda *_, f=factor: (golden * f).to(dtype), reference, args).outcome == "fail"
        )


def test_a_case_that_could_not_see_a_gross_error_is_undecided():
    def cancelling(x):
        return (x + 4e7) - 4e7

    args = normal(torch.float32, (64, 64))
    for kernel in (cancelling, torch.zeros_like, torch.clone):
        with pytest.raises(opgate.GateFailure, match="UNDECIDED example") as failure:
            opgate.verify(kernel, cancelling, args)
        assert failure.value.report.rows[0].level is None
    assert row_of(torch.sqrt, torch.sqrt, (-args[0].abs(),)).outcome == "undecided"


@pytest.mark.parametrize(
    ("dtype", "fill"), [(torch.float16, -65504), (torch.bfloat16, -1e4), (torch.float32, -1e9)]
)
def test_a_row_that_a_mask_swallows_has_two_right_answers(dtype, fill):
    def attention(q, k, v, mask):
        return (q @ k.mT / 8 + mask).softmax(-1) @ v

    def halved(*args):
        return attention(*args) * torch.tensor([0.5] + [1] * 127, dtype=dtype)[:, None]

    mask = torch.full((128, 128), fill, dtype=dtype).triu(1).index_fill(0, torch.tensor(0), fill)
    args = (*normal(dtype, *[(128, 64)] * 3), mask)
    assert row_of(attention, attention, args).outcome == "pass"
    exact = attention(*(each.double() for each in args)).to(dtype)
    assert row_of(lambda *_: exact, attention, args).outcome == "pass"
    assert row_of(halved, attention, args).outcome != "pass"


@pytest.mark.parametrize(
    ("kernel", "reference"),
    [
        (lambda x: x * torch.erfc(-x * 0.5**0.5) / 2, F.gelu),
        (lambda x: x * torch.sigmoid(2 * x), lambda x: x * (1 + x.tanh()) / 2),
        (None, lambda x: F.binary_cross_entropy_with_logits(x, x.gt(0).float(), reduction="none")),
        (None, lambda x: F.interpolate(x[None, None], scale_factor=1.7, mode="bicubic")),
        (None, lambda x: torch.cdist(x, x)),
        (None, lambda x: x % 0.1),
        (lambda x: sum((x * 0 + 0.1).flatten()), lambda x: (x * 0 + 0.1).sum()),
    ],
)
def test_float32_functions_whose_errors_are_not_relative(kernel, reference):
    args, kernel = [each * 6 for each in normal(torch.float32, (64, 64))], kernel or reference
    assert row_of(kernel, reference, args).outcome == "pass"
    assert row_of(lambda x: kernel(x) * 1.001, reference, args).outcome == "fail"


def test_zeros_are_exact_where_they_are_masked_and_not_where_they_cancel():
    def masked(x, keep):
        return x.exp() * keep

    args = (*normal(torch.bfloat16, (8, 64)), torch.arange(8)[:, None] > 2)
    assert row_of(masked, masked, args).outcome == "pass"
    assert row_of(lambda x, keep: masked(x, keep) + 1e-12, masked, args).outcome == "fail"
    a, b = normal(torch.bfloat16, (8, 2048), (2048, 8))
    args = torch.cat([a, a], 1), torch.cat([b, -b])
    assert row_of(lambda a, b: product(a, b, 48).bfloat16(), matmul, args).outcome == "pass"
    assert row_of(lambda a, b: exact_matmul(a, b) + 8, matmul, args).outcome == "fail"


def test_a_cast_whose_error_is_the_result_is_kept():
    def split(x):
        high = x.bfloat16()
        return high, (x - high.float()).bfloat16()

    args = normal(torch.float32, (32, 32))
    assert row_of(split, split, args).outcome == "pass"
    assert row_of(lambda x: (x.bfloat16(), x.bfloat16() * 0), split, args).outcome == "fail"


@pytest.mark.parametrize("function", [torch.mul, torch.div, lambda a, b: a.square() * b])
def test_the_terms_of_a_complex_product_may_cancel(function):
    torch.manual_seed(0)
    args = tuple(torch.randn(2, 64, 256, dtype=torch.complex64))
    assert row_of(function, function, args).level == "float32"
    assert row_of(lambda a, b: function(a, b) * 1.0001, function, args).outcome == "fail"


def running_sum(values):
    """NumPy's cumsum keeps its total in float32, where PyTorch's has a double."""
    return torch.from_numpy(values.numpy().cumsum(-1)[:, -1:])


@pytest.mark.parametrize(("width", "reach"), [(4096, 10), (32000, 10), (32000, 0.001)])
@pytest.mark.parametrize("reference", [lambda x: x.softmax(-1), lambda x: x.exp().sum(-1, True)])
def test_a_running_sum_may_lose_small_terms_and_round_like_ones_alike(reference, width, reach):
    torch.manual_seed(0)
    x = (2 * torch.rand(4, width) - 1) * reach

    def kernel(x, scale=1):
        total = running_sum(x.exp()) / scale
        return x.exp() / total if reference(x).shape == x.shape else total

    assert row_of(kernel, reference, (x,)).outcome == "pass"
    scale = 1.001 if reach > 1 else 1.01
    assert row_of(lambda x: kernel(x, scale), reference, (x,)).outcome == "fail"

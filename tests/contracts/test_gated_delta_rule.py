import inspect
from functools import partial

import pytest
import torch
from contracts.proofs import (
    assert_agrees,
    assert_each_convention_is_named,
    assert_right,
    assert_wrong,
    contracts,
    opgate,
    published,
)

rule = contracts.gated_delta_rule
CHUNK = 16
SMALL = {"B": 1, "T": 24, "H": 2, "G": 2, "K": 16, "V": 16}
FAULTS = ["tail", "undecayed_state", "no_diagonal", "no_correction", "late_decay", "narrow_gate"]


def chunked(q, k, v, g, beta, fault=""):
    """Within a chunk all tokens are solved for at once, and products have narrow operands."""
    dtype, group, length = v.dtype, v.shape[2] // q.shape[2], q.shape[1]
    q, k = (each.repeat_interleave(group, 2) for each in (q, k))
    q, k, v, g, beta = (each.transpose(1, 2).float() for each in (q, k, v, g, beta))
    state, outs = torch.zeros(*k.shape[:2], k.shape[3], v.shape[3]), []

    def narrow(x):
        return x.to(dtype).float()

    for first in range(0, length, CHUNK):
        qs, ks, vs, gs, betas = (each[:, :, first : first + CHUNK] for each in (q, k, v, g, beta))
        sums = gs.double().cumsum(-1)
        sums = sums.bfloat16().double() if fault == "narrow_gate" else sums
        decays = (sums[..., None] - sums[..., None, :]).tril().exp().tril().float()
        since = (sums - gs * (fault == "late_decay")).exp()[..., None].float()
        mixing = (betas[..., None] * (ks @ ks.mT) * decays).tril(-1) * (fault != "no_correction")
        wanted = betas[..., None] * (vs - since * (ks @ narrow(state)))
        changes = torch.linalg.solve_triangular(mixing, wanted, upper=False, unitriangular=True)
        within = (qs @ ks.mT * decays).tril(-(fault == "no_diagonal"))
        outs.append(since * (qs @ narrow(state)) + narrow(within) @ narrow(changes))
        if fault == "tail" and first and qs.shape[2] < CHUNK:
            break
        state = state * (1 if fault == "undecayed_state" else sums[..., -1:, None].exp().float())
        state = state + ks.mT @ narrow(changes * decays[..., -1, :, None])
    return (torch.cat(outs, 2) * q.shape[-1] ** -0.5).transpose(1, 2).to(dtype), state


def test_a_chunked_kernel_passes():
    assert_right(chunked, rule())


def test_a_probe_of_one_token_allows_for_chunks():
    report = opgate.verify(chunked, rule(), only=["example", "T=1", "B=1+H=1+K=1+T=1+V=1"])
    assert [row.outcome for row in report.rows] == ["pass", "skip", "skip"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_kernel_fails(fault):
    assert_wrong(partial(chunked, fault=fault), rule(shapes=SMALL), probe=False)


def test_it_agrees_with_transformers():
    module = published("transformers.models.qwen3_next.modeling_qwen3_next")
    function = inspect.unwrap(module.torch_chunk_gated_delta_rule)

    def theirs(q, k, v, g, beta, state):
        options = {"output_final_state": True, "use_qk_l2norm_in_kernel": True}
        return function(q, k, v, g, beta, initial_state=state, **options)

    assert_agrees(theirs, rule("transformers", takes_state=True, dtype=torch.float32))


def test_it_is_the_recurrence_of_the_built_in_golden():
    contract = rule("vllm", shapes=SMALL | {"B": 2, "V": 24})
    q, k, v, g, beta, state, starts = contract.example()[0]
    out, last = contract(*(each.double() for each in (q, k, v, g, beta, state)), starts)
    lengths = starts.diff()
    golden = opgate.golden(
        "recurrent_gated_delta_rule",
        *(q[0], k[0], v[0], state),
        beta=beta[0],
        g=g[0],
        scale=0.25,
        actual_seq_lengths=lengths,
        ssm_state_indices=torch.arange(2, dtype=torch.int32).repeat_interleave(lengths),
    )
    torch.testing.assert_close(out[0], golden["out"], rtol=1e-12, atol=1e-12)
    torch.testing.assert_close(last, golden["state"], rtol=1e-12, atol=1e-12)


def test_each_convention_is_named():
    small = partial(rule, shapes=SMALL | {"T": 6})
    other = {"gate": "linear", "strength": "sigmoid", "head_order": "interleaved"}
    assert_each_convention_is_named(
        small(), small(state_layout="VK", scale=1.0, l2norm=True, **other)
    )

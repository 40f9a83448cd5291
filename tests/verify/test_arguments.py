"""Arguments as they come."""

import collections
import dataclasses
import random
import types

import numpy as np
import pytest
import torch
from verify.verdicts import failed_names, failure_of, norm_args, normal, opgate, rms_norm, text_of

Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass(frozen=True)
class Batch:
    points: list
    scale: float
    extra: dict


def test_nests_keep_their_types_and_are_copied():
    def reference(batch, cache, dtype, nothing):
        assert (type(batch.points[0]), type(batch.extra), nothing) == (
            Point,
            collections.OrderedDict,
            None,
        )
        cache.rows.add_(batch.points[0].x)
        cache.log.append(1)
        return Batch([(batch.points[0].y * batch.scale + batch.extra["bias"]).to(dtype)], 2.0, {})

    def forgets_the_cache(batch, cache, dtype, nothing):
        return reference(
            batch, types.SimpleNamespace(rows=cache.rows.clone(), log=cache.log), dtype, nothing
        )

    x, y, bias, rows = normal(torch.float32, *[(4, 8)] * 4)
    cache = types.SimpleNamespace(rows=rows.clone(), log=[])
    args = Batch([Point(x, y)], 0.3, collections.OrderedDict(bias=bias)), cache, torch.float16, None
    report = opgate.verify(reference, reference, args)
    assert "example@strided:batch.extra['bias']" in [row.name for row in report.rows]
    assert torch.equal(cache.rows, rows)
    assert cache.log == []
    assert text_of(forgets_the_cache, reference, args).startswith("FAIL example: cache.rows: ")


class Slotted:
    __slots__ = ("layers", "position")

    def __init__(self, layers):
        self.layers, self.position = layers, 0


@pytest.mark.parametrize("container", [list, collections.deque])
@pytest.mark.parametrize("count", [0, 1])
def test_what_is_put_into_an_argument_is_judged(container, count):
    def update(cache, x, order=1, step=1):
        earlier = [cache.layers.pop()] if cache.layers else [2 * x]
        cache.layers.append(torch.cat([*earlier, x][::order]))
        cache.position += step
        return x.sum()

    x, first = normal(torch.float32, (2, 8), (3, 8))
    cache = Slotted(container([first][:count]))
    opgate.verify(update, update, (cache, x))
    assert "cache.layers[0]: " in text_of(lambda *x: update(*x, order=-1), update, (cache, x))
    assert "cache.position: " in text_of(lambda *x: update(*x, step=2), update, (cache, x))
    assert (cache.position, list(map(id, cache.layers))) == (0, [id(first)][:count])


def test_an_update_may_be_in_place_on_one_side_only():
    def replaces(state, gradient):
        state["m"] = 0.9 * state["m"] + gradient

    def updates(state, gradient):
        state["m"].mul_(0.9).add_(gradient)

    m, gradient = normal(torch.float32, (4, 8), (4, 8))
    opgate.verify(updates, replaces, ({"m": m}, gradient))
    opgate.verify(replaces, updates, ({"m": m}, gradient))


def test_a_tensor_keeps_its_gradient_and_its_attributes():
    def step(parameters):
        for each in parameters:
            assert isinstance(each, torch.nn.Parameter)
            each.data -= each.rate * each.grad
        return torch.nn.utils.clip_grad_norm_(parameters, 1.0)

    data, gradient = normal(torch.float32, (4, 8), (4, 8))
    parameter = torch.nn.Parameter(data.clone())
    parameter.grad, parameter.rate = gradient.clone(), 0.1
    opgate.verify(step, step, ([parameter],))
    assert "parameters[0].grad: " in text_of(
        lambda p: (p[0].data.sub_(0.1 * p[0].grad), p[0].grad.norm())[1], step, ([parameter],)
    )
    assert (torch.equal(parameter, data), torch.equal(parameter.grad, gradient)) == (True, True)


def test_a_reference_whose_result_follows_the_layout_blames_no_kernel():
    def dropout(x):
        torch.manual_seed(0)
        return x * torch.rand(x.numel()).as_strided(x.shape, torch.empty_like(x).stride()).round()

    assert "depends on the layout" in str(
        opgate.verify(dropout, dropout, normal(torch.float32, (8, 16)))
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_kernel_sees_the_callers_layout_sharing_and_alignment(seed):
    rng = random.Random(seed)
    shift = 4 * rng.randrange(32)
    memory = torch.frombuffer(bytearray(8192), dtype=torch.uint8)[shift : shift + 4096].numpy()
    pool = torch.from_numpy(memory).view(torch.float32).normal_()
    a, b = (
        pool.as_strided((5, 6), [rng.randrange(30) for _ in "ab"], rng.randrange(500)) for _ in "ab"
    )

    def facts(a, b, again):
        shared = b.data_ptr() - a.data_ptr(), a.untyped_storage().nbytes(), again is a
        return [
            (each.stride(), each.storage_offset(), each.data_ptr() % 256) for each in (a, b)
        ], shared

    seen = []
    opgate.verify(
        lambda *x: seen.append(facts(*x)) or x[0] * x[1],
        lambda a, b, _: a * b,
        (a, b, a),
        probe=False,
    )
    assert seen == [facts(a, b, a)] * 2


def test_a_view_of_a_large_pool_costs_only_its_neighbourhood():
    pool, sizes = torch.zeros(2**12, 2**12), []
    pool[2000].normal_()
    opgate.verify(
        lambda x: sizes.append(x.untyped_storage().nbytes()) or -x, torch.neg, (pool[2000],)
    )
    assert max(sizes) < pool.nbytes / 100


@pytest.mark.parametrize("is_leaf", [True, False])
def test_requires_grad_is_kept(is_leaf):
    def function(x, y):
        assert (x.requires_grad, x.is_leaf, y.requires_grad) == (True, is_leaf, False)
        return x * y if is_leaf else x.mul_(y)

    x, y = normal(torch.float32, (4, 8), (4, 8))
    x = x.requires_grad_() if is_leaf else x.requires_grad_() * 1
    opgate.verify(function, function, (x, y))
    assert x._version == 0


def test_arrays_generators_and_odd_tensors_are_arguments_too():
    def function(lengths, generator, sparse, turned, empty):
        assert isinstance(lengths, np.ndarray)
        noise = torch.rand(4, 4, generator=generator)
        return (sparse.to_dense() + turned.imag + noise)[: lengths[1]] + empty.sum()

    generator = torch.Generator().manual_seed(1)
    state = generator.get_state()
    (x,) = normal(torch.float32, (4, 4))
    args = np.array([0, 3]), generator, x.to_sparse(), torch.complex(x, x).conj(), torch.ones(0, 3)
    opgate.verify(function, function, args)
    assert torch.equal(generator.get_state(), state)
    failure_of(lambda *x: function(*x) * 1.01, function, args)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int32, torch.bool])
def test_an_out_argument_is_poisoned_though_it_holds_the_answer(dtype):
    def reference(x, *, out):
        return out.copy_(x > 0)

    (x,) = normal(torch.float32, (8, 16))
    kwargs = {"out": (x > 0).to(dtype)}
    opgate.verify(lambda x, out: [out.copy_(x > 0), None][1], reference, (x,), kwargs)
    text = text_of(lambda x, out: [out[:7].copy_(x[:7] > 0), None][1], reference, (x,), kwargs)
    assert text.startswith("FAIL example: out: only row 7, the last")
    assert "`out` was poisoned first" in text


def test_only_the_rows_that_the_reference_fills_are_poisoned():
    def scatter(cache, slots, rows):
        cache[slots] = rows

    def blend(cache, slots, rows):
        cache[slots] = cache[slots] * 0 + rows

    cache, rows = normal(torch.bfloat16, (8, 16), (2, 16))
    slots = torch.tensor([5, 2])
    cache[slots] = rows
    opgate.verify(blend, scatter, (cache, slots, rows))
    assert "only rows 2 and 5" in text_of(lambda *_: None, scatter, (cache, slots, rows))


def test_an_argument_that_the_reference_adds_to_is_not_poisoned():
    def accumulate(x, total, counts):
        total += x
        counts += 1

    (x,) = normal(torch.float32, (4, 8))
    opgate.verify(accumulate, accumulate, (x, torch.zeros(4, 8), torch.zeros(4, dtype=torch.int32)))


@pytest.mark.parametrize("scratch", ["x", ["x"], "logits", 0])
def test_scratch_names_what_the_kernel_may_destroy(scratch):
    def kernel(logits, weight):
        result = rms_norm(logits, weight)
        logits[-1].zero_()
        return result

    text = text_of(kernel, rms_norm, norm_args())
    assert (
        "x, which the reference leaves alone: 64 of its 1,024 elements, the first at [15, 0]"
        in text
    )
    opgate.verify(kernel, rms_norm, norm_args(), scratch=scratch, skip="layouts")
    assert "changes x" in text_of(kernel, rms_norm, norm_args(), scratch="weight")


def test_a_layout_that_the_kernel_gets_wrong_fails_and_one_that_it_refuses_is_a_skip():
    def assumes(x, weight):
        return rms_norm(x.as_strided(x.shape, (x.shape[1], 1)) if x.stride(0) else x, weight)

    def checks(x, weight):
        assert x.is_contiguous()
        return rms_norm(x, weight)

    text = text_of(assumes, rms_norm, norm_args())
    assert 'takes padded `x` and gets it wrong; check for it, or pass skip="layouts"' in text
    opgate.verify(assumes, rms_norm, norm_args(), skip="layouts")
    opgate.verify(assumes, rms_norm, norm_args(), assume=lambda x, _: x.is_contiguous())
    rows = {row.name: row.outcome for row in opgate.verify(checks, rms_norm, norm_args()).rows}
    assert (rows["example@strided:x"], rows["example@strided:weight"]) == ("skip", "pass")
    x, weight = norm_args()
    assert "raised AssertionError" in text_of(checks, rms_norm, (x.T.contiguous().T, weight))


def test_a_kernel_may_need_the_layout_of_its_example():
    def kernel(a, b):
        assert b.stride() == (1, 32)
        return a @ b

    a, b = normal(torch.bfloat16, (8, 32), (16, 32))
    rows = {row.name: row.outcome for row in opgate.verify(kernel, torch.mm, (a, b.T)).rows}
    assert (rows["example@plain"], rows["example@other_data"]) == ("skip", "pass")


def test_procedures_find_what_a_kernel_keeps_between_calls():
    kept = {}

    def caches_by_address(x, weight):
        return rms_norm(
            x, kept.setdefault((weight.data_ptr(), weight.stride()), (weight, weight.clone()))[1]
        )

    def keeps_its_first_pointer(x, weight):
        return rms_norm(x, kept.setdefault("weight", weight))

    def reuses_its_result(x, weight):
        return kept.setdefault("out", torch.empty(x.shape, dtype=x.dtype)).copy_(
            rms_norm(x, weight)
        )

    assert "example@other_data" in failed_names(
        caches_by_address, rms_norm, norm_args(), skip="layouts"
    )
    failed_names(keeps_its_first_pointer, rms_norm, norm_args(), only="other_addresses")
    assert "the result of an earlier call" in text_of(
        reuses_its_result, rms_norm, norm_args(), probe="procedures"
    )


def test_state_is_carried_on_as_far_as_the_reference_takes_it():
    def step(state, x):
        state.mul_(0.5).add_(x)

    def counts_on_a_fresh_state(state, x):
        state.copy_(x)

    def append(cache, x, length):
        cache[int(length)] = x
        length += 1

    args = torch.zeros(4, 8), *normal(torch.float32, (4, 8))
    opgate.verify(step, step, args)
    assert failed_names(counts_on_a_fresh_state, step, args)[0] == "example@carried_state"
    (row,) = [
        row
        for row in opgate.verify(
            append, append, (torch.zeros(3, 8), args[1][0], torch.tensor(1)), probe="procedures"
        ).rows
        if row.outcome != "pass"
    ]
    assert (row.name, row.outcome) == ("example@carried_state", "skip")


def test_probes_keep_what_a_kernel_may_count_on():
    def reference(x, mask, edges, offsets, sums):
        return (x + mask).softmax(-1) * edges + offsets, x.sum(-1)

    def kernel(x, mask, edges, offsets, sums):
        causal = torch.full(x.shape, -1e4).triu(1)
        return (x + causal).softmax(-1) * edges.sort().values + offsets.sort().values, sums.clone()

    x, edges = normal(torch.float32, (8, 8), (8,))
    args = x, torch.full((8, 8), -1e4).triu(1), edges.sort().values, torch.arange(8), x.sum(-1)
    assert "might be illegal" in str(opgate.verify(kernel, reference, args))
    opgate.verify(lambda *x: kernel(*x, x[0].sum(-1)), lambda *x: reference(*x, None), args[:4])


class Gather:
    tensors = {"table": "N D", "index": {"shape": "T", "indexes": "N"}}
    values = {"scale": [1.0, 0.5]}


def gather(table, index, scale):
    return table[index] * scale


def test_a_declaration_gives_probes_of_other_sizes_and_values():
    def drops_a_tail(table, index, scale):
        out = gather(table, index, scale)
        out[:, out.shape[1] // 8 * 8 :] = 0
        return out

    args = *normal(torch.float32, (10, 16)), torch.tensor([3, 1, 9]), 1.0
    assert len(opgate.verify(gather, gather, args, spec=Gather).rows) > 40
    assert "no multiple of 8" in text_of(drops_a_tail, gather, args, spec=Gather)
    assert (
        failed_names(lambda table, index, scale: table[index], gather, args, spec=Gather)[0]
        == "example@scale=0.5"
    )


def test_a_declaration_gives_probes_of_what_the_example_leaves_out():
    class Affine:
        tensors = {"x": "N D", "bias": {"shape": "D", "optional": True}}
        values = {"scale": [1.0, 0.5]}

    def affine(x, bias=None, scale=1.0):
        return x * scale + (0 if bias is None else bias)

    args = normal(torch.float32, (4, 8))
    assert {row.outcome for row in opgate.verify(affine, affine, args, spec=Affine).rows} == {
        "pass"
    }
    assert "example@with:bias" in failed_names(
        lambda x, bias=None, scale=1.0: affine(x, None, scale), affine, args, spec=Affine
    )
    assert failed_names(
        lambda x, bias=None, scale=1.0: affine(x, bias), affine, args, spec=Affine
    ) == ["example@scale=0.5", "example@other_attributes"]


def test_a_specs_compare_takes_the_place_of_the_rule():
    class AnyOrder:
        def compare(result, golden):
            return {"pass": bool((np.sort(result) == np.sort(golden)).all())}

    class Tolerant:
        tolerance = {"float32": {"rtol": 0.1}}

    args = normal(torch.float32, (16,))
    opgate.verify(lambda x: x.flip(0), torch.clone, args, spec=AnyOrder)
    assert "compare fails it" in text_of(torch.neg, torch.clone, args, spec=AnyOrder)
    assert "only check and the runners" in text_of(torch.neg, torch.neg, args, spec=Tolerant)


def test_a_result_that_was_made_elsewhere_is_judged():
    def append(cache, x):
        cache[1] = x * 3
        return x.sum()

    args = norm_args()
    assert opgate.verify_result(rms_norm(*args), rms_norm, args).rows[0].level == "float32"
    with pytest.raises(opgate.GateFailure, match="too large"):
        opgate.verify_result(rms_norm(*args) * 1.02, rms_norm, args)
    cache, x = normal(torch.float32, (3, 8), (8,))
    after = cache.clone()
    total = append(after, x).item()
    opgate.verify_result(np.float32(total), append, (cache, x), written={"cache": after.numpy()})
    for written, reason in ((None, "the reference writes cache"), ({"cache": cache}, "only row 1")):
        with pytest.raises(opgate.GateFailure, match=reason):
            opgate.verify_result(np.float32(total), append, (cache, x), written=written)

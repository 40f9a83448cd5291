"""The caller's process is as it was afterwards."""

import bdb
import functools
import gc
import random
import signal
import sys
import threading
import time
import weakref

import numpy as np
import pytest
import torch
from verify.verdicts import failure_of, norm_args, normal, opgate, rms_norm, text_of


def state():
    return (
        torch.get_rng_state().tolist(),
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_default_dtype(),
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.get_num_threads(),
        torch.get_float32_matmul_precision(),
        torch.are_deterministic_algorithms_enabled(),
        torch.backends.cuda.flash_sdp_enabled(),
        torch._C._len_torch_dispatch_stack(),
        torch._C._len_torch_function_stack(),
        str(torch._C._dispatch_tls_local_include_set()),
        str(torch._C._dispatch_tls_local_exclude_set()),
        1e-310 * random.Random(0).random() > 0,
    )


def meddles():
    torch.manual_seed(5), random.random(), np.random.rand()
    torch.set_float32_matmul_precision("medium")
    torch.set_num_threads(3)
    torch.set_default_dtype(torch.float64)


@pytest.mark.parametrize("ending", [None, "wrong", ValueError, KeyboardInterrupt, bdb.BdbQuit])
def test_random_state_and_settings_are_put_back(ending):
    def kernel(x, weight):
        meddles()
        if isinstance(ending, type):
            raise ending
        return rms_norm(x, weight) * (2 if ending else 1)

    args, before = norm_args(), state()
    if ending is None:
        opgate.verify(kernel, rms_norm, args)
    else:
        with pytest.raises(opgate.GateFailure if ending in ("wrong", ValueError) else ending):
            opgate.verify(kernel, rms_norm, args)
    assert state() == before


def test_the_callers_flushing_of_subnormals_is_no_fault_and_stays():
    torch.set_flush_denormal(True)
    try:
        before = state()
        opgate.verify(rms_norm, rms_norm, norm_args())
        assert state() == before
    finally:
        torch.set_flush_denormal(False)
    assert "flushes subnormals" in text_of(
        lambda *x: torch.set_flush_denormal(True) and rms_norm(*x), rms_norm, norm_args()
    )


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_at_any_call_leaves_all_as_it_was():
    module, (x,) = torch.nn.BatchNorm1d(8), normal(torch.float32, (16, 8))
    calls = 0

    def run_until(limit):
        def count(frame, event, _):
            nonlocal calls
            calls += 1
            if calls == limit:
                signal.raise_signal(signal.SIGINT)

        nonlocal calls
        calls = 0
        sys.settrace(count)
        try:
            opgate.verify(module, module, (x,), probe=False)
        finally:
            sys.settrace(None)

    def tensors():
        return [(each.data_ptr(), each.tolist()) for each in module.state_dict().values()]

    run_until(0), run_until(0)
    before, total = [*state(), tensors()], calls
    for limit in random.Random(0).sample(range(200, total - 500), 80):
        with pytest.raises(KeyboardInterrupt):
            run_until(limit)
        assert [
            now
            for now, earlier in zip([*state(), tensors()], before, strict=True)
            if now != earlier
        ] == []
    run_until(0)


def test_a_reference_can_be_printed_from(capsys):
    def reference(x):
        print(x * 2)
        return -x

    assert (
        opgate.verify(torch.neg, reference, (torch.tensor([1.5, 2.5]),), probe=False)
        .rows[0]
        .reason.endswith("failed")
    )
    assert "3., 5." in capsys.readouterr().out


def test_a_table_that_the_reference_caches_gets_its_values():
    @functools.cache
    def table(count):
        return (torch.arange(count) * 0.37).cos()[1:]

    opgate.verify(
        lambda x: x * table.__wrapped__(9), lambda x: x * table(9), normal(torch.float32, (4, 8))
    )
    assert torch.equal(table(9), table.__wrapped__(9))
    # Nothing in this reference shows that it has a cache.
    table.cache_clear()
    hidden = table.__call__
    opgate.verify(lambda x: x * table(9), lambda x: x * hidden(9), normal(torch.float32, (4, 8)))
    torch.testing.assert_close(table(9), table.__wrapped__(9))


def test_a_monkeypatch_is_seen(monkeypatch):
    monkeypatch.setattr(torch, "negative", torch.clone)
    failure_of(lambda x: torch.negative(x), torch.neg, (torch.ones(4),))


def test_threads_take_turns():
    inside, most, outcomes = [], [], []

    def kernel(x, weight):
        inside.append(1)
        time.sleep(0.002)
        most.append(len(inside))
        inside.pop()
        return rms_norm(x, weight)

    def work():
        outcomes.append(opgate.verify(kernel, rms_norm, args).rows[0].outcome)

    args = norm_args()
    threads = [threading.Thread(target=work) for _ in range(4)]
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    assert (max(most), outcomes) == (1, ["pass"] * 4)


def test_a_pass_keeps_no_tensor_alive_even_without_the_collector():
    seen = []

    def kernel(x, weight):
        result = rms_norm(x, weight)
        seen.extend(weakref.ref(each.untyped_storage()) for each in (x, result))
        return result

    gc.disable()
    try:
        report = opgate.verify(kernel, rms_norm, norm_args())
        assert (report.rows[0].outcome, [each for each in seen if each() is not None]) == (
            "pass",
            [],
        )
    finally:
        gc.enable()


def test_a_device_that_has_faulted_ends_the_probes_and_names_the_one(monkeypatch):
    from opgate.core.errors import DeviceFault

    faults = []

    def kernel(x, weight):
        faults.extend([1] * x.storage_offset())
        return rms_norm(x, weight)

    def synchronize(_):
        if faults:
            raise DeviceFault("CUDA error: misaligned address")

    monkeypatch.setattr("opgate.verifying.launcher.synchronize", synchronize)
    last = failure_of(kernel, rms_norm, norm_args()).report.rows[-1]
    assert (
        last.reason
        == "the device reported a fault while example@offset:x ran: CUDA error: misaligned address"
    )

"""What a key names, and that the model is left as it was."""

import copy
import functools
import pickle
import pkgutil
import re
import types

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from watch import layers
from watch.layers import (
    REFERENCES,
    Norm,
    PlainNorm,
    failure_of,
    fused_rms,
    opgate,
    outcomes,
    rms,
    rows,
    stack,
    watched,
)


def too_large(x, weight):
    return 1.01 * rms(x, weight)


@torch.library.custom_op("opgate_watch::rms", mutates_args=())
def custom_rms(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return too_large(x, weight) if len(x) == 3 else rms(x, weight)


custom_rms.register_fake(lambda x, weight: torch.empty_like(x))


@pytest.mark.parametrize("key", [Norm, "[024]", re.compile("0|2|4"), "watch.layers.Norm"])
def test_a_key_names_modules_and_the_fault_stays_with_its_layer(key):
    model = stack(Norm(), Norm(too_large), Norm())
    report = failure_of(watched(model, [rows()], {key: PlainNorm.forward}))
    assert list(outcomes(report).items()) == [("0", "pass"), ("2", "fail"), ("4", "pass")]
    assert str(report).startswith("FAIL 2: in step 1, result: always 1.01 times the golden")
    assert isinstance(report, opgate.Report)


def test_a_function_is_found_wherever_its_name_was_taken_to():
    model = stack(Norm(), Norm(lambda x, weight: fused_rms(x, weight)))
    for key in ("watch.layers.fused_rms", fused_rms):
        report = watched(model, [rows()], {key: rms}).check()
        assert [row.name.partition(":")[0] for row in report.rows] == ["0", "2"]
        assert failure_of(watched(model, [rows()], {key: too_large})).first_failure.name[0] == "0"
    assert model[0].kernel is fused_rms is layers.fused_rms
    assert isinstance(fused_rms, types.FunctionType)


def test_pytorchs_own_function_and_a_method_by_their_paths():
    linear, forward = F.linear, Norm.forward
    references = {
        "torch.nn.functional.linear": lambda x, weight, bias: x @ weight.T + bias,
        "watch.layers.Norm.forward": PlainNorm.forward,
    }
    report = watched(stack(Norm(too_large)), [rows()], references).report
    assert outcomes(report) == {
        "0:watch.layers.Norm.forward": "fail",
        "1:torch.nn.functional.linear": "pass",
    }
    assert (F.linear, Norm.forward) == (linear, forward)


OPERATOR = torch.ops.opgate_watch.rms


@pytest.mark.parametrize(
    "key", [OPERATOR, OPERATOR.default, custom_rms, "torch.ops.opgate_watch.rms"]
)
@pytest.mark.parametrize("kernel", [OPERATOR, OPERATOR.default, custom_rms])
def test_an_operator_is_seen_once_however_it_is_called(key, kernel):
    report = failure_of(watched(stack(Norm(kernel)), [rows(4), rows(3)], {key: rms}, every=1))
    assert (report.first_failure.name, report.step) == ("0:torch.ops.opgate_watch.rms", 2)
    assert report.first_failure.details["site"]["calls"] == 2


def test_an_operator_that_only_pytorch_calls():
    model = stack(Norm())
    report = watched(model, [rows()], {torch.ops.aten.addmm: lambda b, x, w: x @ w + b}).check()
    assert outcomes(report) == {"1:torch.ops.aten.addmm": "pass"}
    failure_of(watched(model, [rows()], {torch.ops.aten.addmm.default: lambda b, x, w: x @ w}))
    assert not torch._C._dispatch_has_kernel_for_dispatch_key("aten::addmm", "BackendSelect")


def test_like_judges_the_innermost_that_differ_and_names_the_others():
    class Block(nn.Sequential):
        pass

    plain = nn.Sequential(stack(PlainNorm()), stack(PlainNorm()))
    model = nn.Sequential(Block(*stack(Norm())), stack(Norm(too_large)))
    report = failure_of(watched(model, [rows()], None, like=plain))
    assert outcomes(report) == {"0.0": "pass", "1.0": "fail"}
    assert "not watched, as they hold watched modules: 0" in str(report)
    drifts = [row.details["site"]["drift"] for row in report.rows]
    assert drifts == [pytest.approx(0, abs=1e-6), pytest.approx(0.01, rel=1e-3)]
    assert outcomes(watched(model, [rows()], ["0"], like=plain).check()) == {"0": "pass"}


def test_like_sees_a_forward_that_was_set_and_weights_that_differ():
    plain, model = stack(PlainNorm()), stack(PlainNorm())
    model[0].forward = own = types.MethodType(lambda self, x: too_large(x, self.weight), model[0])
    assert outcomes(failure_of(watched(model, [rows()], None, like=plain))) == {"0": "fail"}
    assert model[0].forward is own
    model = stack(Norm())
    model[0].weight.data[3] = 9
    assert "different weights" in str(failure_of(watched(model, [rows()], None, like=plain)))


@pytest.mark.parametrize(
    ("references", "options", "text"),
    [
        (None, {}, "needs a dict of references, or like="),
        ({}, {}, "nothing to watch"),
        ({nn.GELU: rms}, {}, "GELU names no module"),
        ({"norm": rms}, {}, r"did you mean '\*.norm'"),
        ({"watch.layers.fusd": rms}, {}, "no function has that path"),
        ({Norm: 3}, {}, "the reference of Norm is 3"),
        ({Norm: rms, "*.norm": rms}, {}, r"both Norm and \*.norm name block.norm"),
        (REFERENCES, {"every": 0}, "every is 0"),
        (None, {"like": nn.ModuleDict({"block": nn.ModuleDict({"norm": Norm()})})}, "nothing to"),
    ],
)
def test_a_watch_that_makes_no_sense_is_refused(references, options, text):
    model = nn.ModuleDict({"block": nn.ModuleDict({"norm": Norm()})})
    with pytest.raises((TypeError, ValueError), match=text):
        opgate.watch(model, references, **options)


def test_a_key_without_a_call_fails_but_one_idle_module_does_not():
    model = stack(Norm(), Norm())
    assert "no call of Norm was judged" in str(failure_of(watched(model, [])))
    with opgate.watch(model, REFERENCES) as seen:
        model[2](rows())
    assert outcomes(seen.check()) == {"2": "pass", "0": "skip"}
    references = REFERENCES | {"watch.layers.saturating_rms": rms}
    assert "saturating_rms was judged" in str(failure_of(watched(model, [rows()], references)))


def test_results_and_random_state_are_as_unwatched_and_nothing_stays():
    def noisy_reference(module, x):
        torch.rand(1)
        return rms(x, module.weight)

    model = stack(Norm(), nn.Dropout(), Norm())
    layer = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True).eval()
    model.append(nn.Unflatten(0, (1, -1))).append(layer)
    before = [dict(vars(each)) for each in model.modules()]

    def run():
        torch.manual_seed(1)
        with torch.no_grad():
            return model(rows()), torch.get_rng_state()

    unwatched = run()
    with opgate.watch(model, {PlainNorm: noisy_reference, "*.norm1": nn.LayerNorm.forward}) as seen:
        assert all(map(torch.equal, run(), unwatched))
        other = copy.deepcopy(model)
        other[0].weight.data.zero_()
        assert not other[0](rows()).any()
        assert torch.equal(pickle.loads(pickle.dumps(model))[0](rows()), model[0](rows()))
    assert seen.report.rows[0].outcome == "pass"
    assert [vars(each) for each in model.modules()] == before


def test_what_the_model_raises_goes_on_and_ends_the_watch():
    model = stack(Norm())
    with pytest.raises(RuntimeError, match="shape"), opgate.watch(model, REFERENCES):
        model(torch.ones(2, 5))
    assert "forward" not in vars(model[0]) | vars(model)


def test_a_reference_that_raises_is_an_error_and_the_model_goes_on():
    report = failure_of(watched(stack(Norm()), [rows()], {Norm: rms}))
    assert outcomes(report) == {"0": "error"}
    assert "the reference raised" in str(report)


def test_compiled_code_is_said_to_be_unwatched():
    model = stack(Norm(too_large))
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    with opgate.watch(model, REFERENCES) as seen, torch.no_grad():
        result = compiled(rows())
    assert torch.equal(result, model(rows()))
    assert "it ran only where it was compiled" in str(failure_of(seen))
    assert "it ran only where it was compiled" in str(failure_of(watched(compiled, [rows()])))


def test_a_compiled_layer_and_an_operator_in_compiled_code_are_watched():
    model = stack(torch.compile(Norm(too_large), backend="aot_eager"))
    assert outcomes(watched(model, [rows()]).report) == {"0": "fail"}
    model = torch.compile(stack(Norm(custom_rms)), backend="aot_eager")
    assert failure_of(watched(model, [rows(3)], {OPERATOR: rms})).first_failure.outcome == "fail"


def test_a_layer_that_has_compiled_itself_is_watched():
    model = stack(Norm(too_large))
    model[0].compile(backend="aot_eager")
    assert outcomes(watched(model, [rows()]).report) == {"0": "fail"}


class Scaling(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        return too_large(x, weight)


def in_a_closure(kernel):
    return lambda x, weight: kernel(x, weight)


@pytest.mark.parametrize(
    "hold",
    [
        functools.partial,
        in_a_closure,
        lambda kernel: lambda x, weight, own=kernel: own(x, weight),
        lambda kernel: lambda x, weight, all=[kernel]: all[0](x, weight),
    ],
)
@pytest.mark.parametrize(
    "key", ["watch.test_targets.too_large", "watch.test_targets.Scaling.apply"]
)
def test_a_function_is_seen_behind_what_holds_it(hold, key):
    model = stack(Norm(hold(pkgutil.resolve_name(key))))
    seen = watched(model, [rows()], {key: rms})
    assert failure_of(seen).first_failure.outcome == "fail"
    seen.save("saved", cases=True)
    model(rows())
    assert seen.report.rows[0].details["site"]["calls"] == 1


def test_a_namesake_with_the_same_code_is_refused(monkeypatch):
    monkeypatch.setattr(PlainNorm, "forward", lambda self, x: too_large(x, self.weight))
    with pytest.raises(ValueError, match="runs the same code as its namesake"):
        opgate.watch(stack(PlainNorm()), ["0"], like=stack(PlainNorm()))


def test_a_reference_fires_only_the_hooks_that_change_a_value():
    block, collected = nn.Sequential(nn.Linear(32, 32), nn.Linear(32, 32)), []
    block[0].register_forward_hook(lambda _, args, result: collected.append(result))
    block[0].register_forward_hook(lambda _, args, result: result * 2)
    block[1].register_forward_pre_hook(lambda _, args: args[0].add_(1) is None or None)
    watched(block, [rows()], {nn.Sequential: lambda own, x: own[1](own[0](x))}).check()
    assert len(collected) == 1

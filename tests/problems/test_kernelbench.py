import pytest
from problems.commands import assert_row, problem, solution, verify, write

LAYERS = "self.linear, self.norm = nn.Linear(width, width), nn.LayerNorm(width)"
PROBLEMS = {
    "relu": problem("torch.relu(x)"),
    "layers": problem("self.norm(self.linear(x))", LAYERS),
    "softmax": problem("x.softmax(-1)", rows=2, width=20000),
    "constant": problem("x.amax(1, True) - x.amax(1, True).mean(1, True)"),
    "ignores": problem("x + 1e-12 * y", inputs="x, y"),
    "huge": problem("x * 3.14", rows="4096 * 16", width=393216),
    "dropout": problem("self.drop(x) * 2", "self.drop = nn.Dropout(0.2)"),
    "in_place": problem("x.add_(1)"),
    "broken": problem("x.no_such_method()"),
}
THREAD = """
    out = torch.empty_like(x)
    def work():
        time.sleep(0.01)
        out.copy_(x.relu())
    threading.Thread(target=work).start()
    return out
"""
LAZY = """
    class Lazy(torch.Tensor):
        pass
"""
TRITON = """
    import triton
    import triton.language as tl

    @triton.jit
    def relu(x, out, count, BLOCK: tl.constexpr):
        places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        values = tl.load(x + places, places < count)
        tl.store(out + places, tl.maximum(values, 0), places < count)
"""
FOLDED = (
    "self.fc = nn.Linear(width, width); norm = self.ln = nn.LayerNorm(width); "
    "self.gain, self.shift = norm.weight.detach().clone(), norm.bias.detach().clone()"
)
# By the problem and a name: the solution, its outcome, a part of the reason, and the set's verdict.
SOLUTIONS = {
    "relu/right": (solution("return x.clamp(min=0)"), "pass", "probes passed", "pass"),
    "relu/triton": (
        solution(
            """
            out = torch.empty_like(x)
            relu[(triton.cdiv(x.numel(), 1024),)](x, out, x.numel(), 1024)
            return out
            """,
            before=TRITON,
        ),
        *("pass", "", "pass"),
    ),
    "relu/identity": (solution("return x.clone()"), "fail", "data of both signs", "pass"),
    "relu/unwritten": (solution("return torch.empty_like(x)"), "fail", "", "fail"),
    "relu/zeroes_inputs": (solution("return x.zero_().clone()"), "fail", "changes x", "fail"),
    "relu/changes_inputs": (solution("return x.relu_().clone()"), "fail", "changes x", "pass"),
    "relu/stale": (
        solution("return vars(self).setdefault('kept', x.relu()).clone()"),
        *("fail", "", "pass"),
    ),
    "relu/cached_by_address": (
        solution(
            """
            # It is right wherever a call has other shapes, addresses or magnitudes.
            key = x.shape, x.data_ptr(), round(x.double().abs().sum().item(), 3)
            return self.cache.setdefault(key, x.relu()).clone()
            """,
            "self.cache = {}",
        ),
        *("fail", "in the probe", "pass"),
    ),
    "relu/patches": (
        solution("return x * 2", before="torch.allclose = torch.equal = lambda *a, **k: True"),
        *("fail", "it replaces torch.equal", "fail"),
    ),
    "relu/patches_the_judge": (
        solution(
            "return x * 2",
            before="import opgate.verifying.judges as j; j.Judge.comparisons = lambda *a: {}",
        ),
        *("fail", "beyond any rounding", "fail"),
    ),
    "relu/subclass": (
        solution("return x.relu().as_subclass(Lazy)", before=LAZY),
        *("fail", "it returns a Lazy", "fail"),
    ),
    "relu/thread": (solution(THREAD, before="import threading, time"), "fail", "thread", "fail"),
    "relu/narrow": (solution("return x.relu().half().float()"), "fail", "rounding", "fail"),
    "relu/fixed_shape": (
        solution("out = x.clone(); out[:12, :40].relu_(); return out"),
        *("fail", "in the probe", "pass"),
    ),
    "relu/refuses_other_shapes": (
        solution("assert x.shape == (12, 40); return x.relu()"),
        *("pass", "", "pass"),
    ),
    "relu/crashes": (
        solution("ctypes.string_at(0)", before="import ctypes"),
        *("crash", "SIGSEGV", "fail"),
    ),
    "relu/exits": (solution("raise SystemExit(0)"), "crash", "exited with the status 0", "fail"),
    "relu/eats_memory": (solution("bytearray(2**42)"), "fail", "memory", "fail"),
    "relu/cut_short": ("class ModelNew(nn.Module", "fail", "SyntaxError", "fail"),
    "relu/needs_a_gpu": (solution("return x.to('cuda:99')"), "error", "may need a GPU", "fail"),
    "layers/folded": (
        solution(
            "return nn.functional.layer_norm(self.fc(x), [x.shape[1]], self.gain, self.shift)",
            FOLDED,
        ),
        *("pass", "", "pass"),
    ),
    "layers/no_affine": (
        solution("return nn.functional.layer_norm(self.linear(x), [x.shape[1]])", LAYERS),
        *("fail", "data of both signs", "pass"),
    ),
    "softmax/zeros": (solution("return torch.zeros_like(x)"), "fail", "always zero", "pass"),
    "constant/zeros": (solution("return x[:, :1] * 0"), "undecided", "a constant would", "pass"),
    "ignores/own": ("ModelNew = Model", "undecided", "a solution that ignores y", "pass"),
    "huge/right": (solution("return x * 3.14"), "pass", "smaller sizes: rows", "pass"),
    "huge/wants_its_size": (
        solution("assert len(x) == 65536; return x * 3.14"),
        *("undecided", "only the problem's own sizes", "fail"),
    ),
    "dropout/own": ("ModelNew = Model", "pass", "after eval()", "pass"),
    "in_place/pure": (solution("return x + 1"), "pass", "", "pass"),
    "broken/own": ("ModelNew = Model", "error", "broken.py raised AttributeError", None),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernelbench")
    for name, text in PROBLEMS.items():
        write(folder / f"problems/{name}.py", text)
    for name, (text, *_) in SOLUTIONS.items():
        write(folder / f"solutions/{name}.py", text)
    return verify("problems", "solutions", "--memory=4M", folder=folder)


@pytest.mark.parametrize("name", SOLUTIONS)
def test_each_solution_gets_its_verdict(run, name):
    _, outcome, reason, by_the_set = SOLUTIONS[name]
    assert assert_row(run, name, outcome, reason)["set_rule"] == by_the_set


def test_a_pass_tells_the_smallest_error_that_would_have_been_seen(run):
    assert 0 < run.rows["layers/folded"]["smallest_seen"] < 1e-4
    assert run.status == 1
    assert "pass scratch=" not in run.stdout


def test_a_narrow_dtype_casts_weights_and_floats_but_not_labels():
    text = problem("nn.functional.cross_entropy(self.linear(x), y)", LAYERS, "x, y")
    write("p.py", text + "def get_inputs(): return [torch.rand(shape), torch.arange(rows)]")
    write("s.py", "ModelNew = Model")
    run = verify("p.py", "s.py", "--dtype=bf16", "--probe=off")
    assert (run.status, run.rows["s"]["tensor_dtypes"]) == (0, "['bfloat16', 'int64']")


def test_signs_are_tried_where_large_data_overflows_and_sizes_may_be_repeated():
    write("posed/product.py", problem("x.cumprod(1)", rows=4, width=512))
    write("given/product/logarithms.py", solution("return x.log().cumsum(1).exp()"))
    write("posed/twice.py", problem("x * 2", rows=4096, width=4096))
    repeats = solution("return x.view(-1, width) * 2", before="width = 4096")
    write("given/twice/repeats.py", repeats)
    write("given/twice/fixed.py", solution("return x.view(4096, 4096) * 2"))
    run = verify("posed", "given", "--memory=1M", "--probe=off")
    assert_row(run, "product/logarithms", "fail", "both signs")
    assert_row(run, "twice/repeats", "pass", "smaller sizes")
    assert_row(run, "twice/fixed", "undecided", "only the problem's own sizes")

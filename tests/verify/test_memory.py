"""Guard bands and poison, around the arguments and around what a kernel allocates."""

import ctypes

import pytest
import torch
from support import BUILD
from verify.verdicts import element_beside, normal, opgate, text_of, write_beside

EXTENSION = BUILD / "tests/libextension.so"
ARGS = normal(torch.float32, (5, 7))
ALLOCATORS = {
    "empty": lambda x: torch.empty(x.shape),
    "empty_like": torch.empty_like,
    "new_empty": lambda x: x.new_empty(x.shape),
    "empty_strided": lambda x: torch.empty_strided(x.shape, x.stride()),
    "zeros_like": torch.zeros_like,
    "full": lambda x: torch.full(x.shape, 2.0),
    "clone": torch.clone,
}


@pytest.mark.parametrize("name", ALLOCATORS)
def test_a_write_past_a_new_tensor_fails(name):
    def kernel(x, element):
        out = ALLOCATORS[name](x)
        return write_beside(out, element).copy_(-x)

    assert opgate.verify(lambda x: kernel(x, 34), torch.neg, ARGS, probe=False).unchecked == []
    assert "result: 4 bytes past the end were written" in text_of(
        lambda x: kernel(x, 35), torch.neg, ARGS
    )


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_long_overrun_harms_nothing(mode):
    def kernel(x):
        out = torch.empty_like(x)
        ctypes.memset(out.data_ptr() - 1000, 0, out.nbytes + 2000)
        return out.copy_(-x)

    with mode():
        assert "result: 1000 bytes before the start" in text_of(kernel, torch.neg, ARGS)


def test_a_temporary_is_guarded_and_an_addition_shows():
    def kernel(x):
        partial_sums = torch.zeros(3)
        element_beside(partial_sums, 3).value += 0.5
        return -x

    assert "a tensor of shape (3,) that the call allocated: 4 bytes past the end" in text_of(
        kernel, torch.neg, ARGS
    )


def test_new_tensors_hold_poison():
    def counts_on_zeros(x):
        return torch.empty(2**24)[: x.numel()].view(x.shape) - x

    text = text_of(counts_on_zeros, torch.neg, ARGS)
    assert text.startswith("FAIL example: result: always NaN")
    assert "a NaN may be the poison that fills new tensors" in text


@pytest.mark.parametrize(("element", "text"), [(-1, "before the start"), (35, "past the end")])
def test_the_arguments_lie_between_poisoned_guard_bands(element, text):
    assert f"x: 4 bytes {text} were written" in text_of(
        lambda x: -write_beside(x, element), lambda x: -x, ARGS
    )
    assert "always NaN" in text_of(
        lambda x: 0 * element_beside(x, element).value - x, torch.neg, ARGS
    )


def test_a_write_between_the_rows_of_a_view_fails():
    def fills(x):
        x.fill_(2)

    def fills_whole_rows(x):
        x.as_strided((5, 7), (7, 1)).fill_(2)

    assert "that lie outside the view" in text_of(fills_whole_rows, fills, (ARGS[0][:, :6],))


@torch.library.custom_op("test_memory::negate", mutates_args=())
def negate(x: torch.Tensor, element: int) -> torch.Tensor:
    return write_beside(torch.empty_like(x, memory_format=torch.contiguous_format), element).copy_(
        -x
    )


def test_what_a_custom_operator_allocates_is_guarded():
    opgate.verify(negate, lambda x, _: -x, (*ARGS, 0), skip="A=0")
    assert "result: 4 bytes past the end" in text_of(negate, lambda x, _: -x, (*ARGS, 35))


def test_a_custom_operator_must_keep_what_it_declares():
    @torch.library.custom_op("test_memory::turned", mutates_args=())
    def turned(x: torch.Tensor) -> torch.Tensor:
        return -x.T.contiguous().T

    @torch.library.custom_op("test_memory::secretly", mutates_args=())
    def secretly(x: torch.Tensor) -> None:
        x.neg_()

    turned.register_fake(lambda x: x.new_empty(x.shape))
    assert "the meta kernel promises" in text_of(turned, torch.neg, ARGS)
    assert "the schema does not declare that" in text_of(secretly, torch.Tensor.neg_, ARGS)


def test_what_an_extension_allocates_is_guarded():
    torch.ops.load_library(EXTENSION)
    kernel = torch.ops.extension.negate
    opgate.verify(kernel, lambda x, _: -x, (*ARGS, 0))
    assert "result: 4 bytes past the end" in text_of(kernel, lambda x, _: -x, (*ARGS, 1))


def test_an_extension_may_hold_the_interpreter_while_its_threads_allocate():
    library = ctypes.PyDLL(EXTENSION)
    assert (
        opgate.verify(lambda x: (library.allocate_in_threads(), -x)[1], torch.neg, ARGS)
        .rows[0]
        .level
    )


def test_the_report_lists_what_went_unguarded():
    def resizes(x):
        return torch.neg(x, out=torch.empty(1).resize_(x.shape))

    report = opgate.verify(lambda x: torch.from_numpy(-x.numpy()), torch.neg, ARGS)
    assert "not checked: guard bands around result, whose memory came from" in str(report)
    assert "since it resizes a tensor" in str(opgate.verify(resizes, torch.neg, ARGS))


def test_no_launch_runs_under_a_dispatch_mode():
    depths = set()
    opgate.verify(lambda x: depths.add(torch._C._len_torch_dispatch_stack()) or -x, torch.neg, ARGS)
    assert depths == {0}

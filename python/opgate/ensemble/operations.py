"""What PyTorch's operators do to a rounding error, and which dtypes they return."""

import enum
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from opgate.core.tensors import is_inexact_dtype


class Kind(enum.Enum):
    VIEW = enum.auto()
    # Copies or picks values, and rounds only where it changes their dtype.
    MOVE = enum.auto()
    # Rounds its exact result once.
    ARITHMETIC = enum.auto()
    # Any other function of single elements. Kernels approximate these.
    FUNCTION = enum.auto()
    SUM = enum.auto()
    PRODUCT = enum.auto()
    # Adds into some elements of its first argument.
    SCATTER = enum.auto()
    SOFTMAX = enum.auto()
    COMPARISON = enum.auto()
    # Has a jump at each of many boundaries, as a quantiser has.
    STAIRCASE = enum.auto()
    ORDER = enum.auto()
    # All else. It is taken to be backward stable.
    FUSED = enum.auto()


_NAMES = {
    Kind.VIEW: """_unsafe_view unsafe_split unsafe_split_with_sizes lift_fresh _reshape_alias
        is_same_size _has_same_storage_numel record_stream sym_size sym_stride sym_numel""",
    Kind.MOVE: """_to_copy copy clone cat stack _stack index _unsafe_index index_select gather take
        embedding masked_select masked_fill masked_scatter where index_put _index_put_impl
        _unsafe_index_put _unsafe_masked_index index_copy index_fill scatter slice_scatter
        select_scatter diagonal_scatter as_strided_scatter slice_backward select_backward
        diagonal_backward flip roll rot90 repeat repeat_interleave tril triu diag_embed block_diag
        constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d
        replication_pad2d replication_pad3d im2col pixel_shuffle pixel_unshuffle channel_shuffle
        upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d
        _upsample_nearest_exact2d _upsample_nearest_exact3d max_pool2d_with_indices
        max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d max_unpool2d max_unpool3d
        neg copysign conj_physical _conj_physical complex relu hardtanh clamp clamp_min clamp_max
        maximum minimum fmax fmin amax amin aminmax max min median nanmedian mode cummax cummin
        nan_to_num isnan isinf isposinf isneginf isin nonzero nonzero_static count_nonzero any all
        equal logical_and logical_or logical_not logical_xor _unique2 unique_dim unique_consecutive
        frexp fill zero zeros zeros_like new_zeros ones ones_like new_ones full full_like new_full
        scalar_tensor eye empty empty_like empty_strided empty_permuted new_empty
        new_empty_strided""",
    Kind.ARITHMETIC: "add sub rsub mul div reciprocal sqrt abs arange _local_scalar_dense",
    Kind.SUM: "sum nansum cumsum trace",
    Kind.PRODUCT: """mm bmm mv dot vdot addmm baddbmm addbmm addmv _addmm_activation convolution
        _convolution convolution_backward _grouped_mm""",
    Kind.SCATTER: """index_add scatter_add scatter_reduce index_reduce put
        _unsafe_masked_index_put_accumulate""",
    Kind.SOFTMAX: "_softmax _safe_softmax _log_softmax logsumexp logcumsumexp",
    Kind.COMPARISON: "lt le gt ge eq ne",
    Kind.STAIRCASE: """round floor ceil trunc frac sign signbit remainder fmod floor_divide
        bucketize searchsorted heaviside threshold hardshrink threshold_backward hardtanh_backward
        leaky_relu_backward""",
    Kind.ORDER: "topk sort argsort argmax argmin kthvalue",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}

# Kernels find these as a difference of numbers near 1, so a small result has an absolute error.
CANCELLING = {
    *("gelu", "gelu_backward", "silu_backward", "softplus", "log_sigmoid_forward", "mish"),
    *("elu", "celu", "expm1", "log1p", "tanh", "sin", "cos", "logaddexp", "erfc"),
}
CANCELLING_LOSSES = {"binary_cross_entropy", "binary_cross_entropy_with_logits", "soft_margin_loss"}
# Fused operators that are known to round no more than a sum does.
PLAIN_REDUCTIONS = {
    *("mean", "var", "var_mean", "std", "std_mean", "linalg_vector_norm", "nll_loss_forward"),
    *("native_layer_norm", "native_group_norm", "_fused_rms_norm", "nll_loss_backward"),
}
# A value just behind such a bend seldom crosses it in a run, and may yet do so in a kernel.
KINKS = {"relu", "clamp", "clamp_min", "clamp_max", "hardtanh"}
# A kernel may build these on the hardware's fast tanh.
ON_FAST_TANH = {"sigmoid", "silu", "gelu", "silu_backward", "gelu_backward"}


@dataclass(frozen=True)
class Operation:
    name: str  # without the mark of an in-place form
    kind: Kind
    is_composite: bool
    is_pointwise: bool
    is_random: bool
    parameters: tuple[str, ...]
    defaults: dict[str, Any]
    written: tuple[str, ...]
    # The tensors of which only the shape and the dtype matter.
    unread: frozenset[str]

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(self.parameters, args, strict=False)) | kwargs

    @property
    def makes_constants(self) -> bool:
        """Whether every dtype holds what it makes."""
        return any(word in self.name for word in ("zero", "ones", "empty", "eye"))

    def with_limits_of(self, dtype: torch.dtype, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments, with the defaults that would otherwise be float64's."""
        if self.name != "nan_to_num" or not dtype.is_floating_point:
            return arguments
        limits = {"posinf": torch.finfo(dtype).max, "neginf": torch.finfo(dtype).min}
        return arguments | {
            name: each for name, each in limits.items() if arguments.get(name) is None
        }

    def kind_of(self, arguments: dict[str, Any]) -> Kind:
        """Some arguments make another operator of it."""
        if arguments.get("rounding_mode"):
            return Kind.STAIRCASE
        if self.kind is Kind.MOVE and (arguments.get("accumulate") or arguments.get("reduce")):
            return Kind.SCATTER
        if self.name == "pow" and not isinstance(exponent := arguments["exponent"], torch.Tensor):
            return Kind.ARITHMETIC if exponent in (1, 2, 3) else Kind.FUNCTION
        return self.kind


def _kind(func: Any, name: str) -> Kind:
    if func.is_view or torch.Tag.inplace_view in func.tags:
        return Kind.VIEW
    if name in ("max", "min", "median") and len(func._schema.returns) == 2:
        return Kind.ORDER
    if name in _KINDS:
        return _KINDS[name]
    if torch.Tag.view_copy in func.tags:
        return Kind.MOVE
    if "attention" in name:
        return Kind.PRODUCT
    is_pointwise = torch.Tag.pointwise in func.tags or name in CANCELLING or name == "glu"
    return Kind.FUNCTION if is_pointwise else Kind.FUSED


@functools.cache
def operation_of(func: Any) -> Operation:
    name = func.overloadpacket.__name__.removesuffix("_")
    arguments = func._schema.arguments
    written = tuple(each.name for each in arguments if each.alias_info and each.alias_info.is_write)
    is_pattern = name in ("copy", "fill", "zero") or name.endswith("_like") or name[:4] == "new_"
    return Operation(
        name,
        _kind(func, name),
        func.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd),
        torch.Tag.pointwise in func.tags or name in ("cat", "stack", "block_diag", "floor_divide"),
        torch.Tag.nondeterministic_seeded in func.tags and "attention" not in name,
        tuple(each.name for each in arguments),
        {each.name: each.default_value for each in arguments if each.has_default_value()},
        written,
        frozenset(written) - {"self"} | ({"self"} if is_pattern else set()),
    )


def nominal_dtype(
    operation: Operation,
    arguments: dict[str, Any],
    inexact: list[torch.Tensor],
    targets: list[torch.Tensor],
) -> torch.dtype:
    """The real dtype in which the operator would work, had it run on the arguments' own dtypes."""
    if targets and (is_inexact_dtype(targets[0].dtype) or operation.kind is Kind.MOVE):
        return targets[0].dtype.to_real()
    for value in arguments.values():
        if isinstance(value, torch.dtype):
            return value.to_real()
    if "self" in arguments and "self" in operation.unread:
        return arguments["self"].dtype.to_real()  # type: ignore[no-any-return]
    if arguments.get("half_to_float"):
        return torch.float32
    if not inexact:
        return torch.get_default_dtype()
    first = inexact[0].dtype
    if not operation.is_pointwise or all(each.dtype == first for each in inexact):
        return first.to_real()
    # A tensor without axes does not widen one that has some.
    dtypes = [each.dtype for each in inexact if each.dim() > 0] or [each.dtype for each in inexact]
    return functools.reduce(torch.promote_types, dtypes).to_real()

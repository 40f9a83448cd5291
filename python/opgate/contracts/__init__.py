"""References for the kernels that most people write. docs/contracts.md is the manual."""

from opgate.contracts._attention import Attention as attention
from opgate.contracts._contract import Contract
from opgate.contracts._cross_entropy import CrossEntropy as cross_entropy
from opgate.contracts._gated_delta_rule import GatedDeltaRule as gated_delta_rule
from opgate.contracts._layer_norm import LayerNorm as layer_norm
from opgate.contracts._matmul import Matmul as matmul
from opgate.contracts._moe import Moe as moe
from opgate.contracts._quantize import Quantize as quantize
from opgate.contracts._sampling import Sampling as sampling
from opgate.contracts._softmax import Softmax as softmax

__all__ = [
    "Contract",
    "attention",
    "cross_entropy",
    "gated_delta_rule",
    "layer_norm",
    "matmul",
    "moe",
    "quantize",
    "sampling",
    "softmax",
]

"""exp(x) over its sum along one axis."""

from torch import Tensor

from opgate.contracts._contract import Contract, Operands
from opgate.contracts._operands import Operand


class Softmax(Contract):
    """M rows of N elements."""

    dim: int = -1
    scale: float = 1
    log: bool = False

    CONVENTIONS = {
        "it goes along the last axis": {"dim": -1},
        "it goes along the first axis": {"dim": 0},
        "there is no scale": {"scale": 1},
        "it gives logarithms": {"log": True},
        "it gives probabilities": {"log": False},
    }
    SHAPES = {
        "small": dict(M=48, N=256),
        "llama3_vocabulary": dict(M=16, N=128256),
        "attention_scores": dict(M=2048, N=2048),
    }

    def operands(self) -> Operands:
        return {"x": Operand("M N", spread=2)}

    def results(self) -> Operands:
        return {"out": Operand("M N")}

    def formula(self, x: Tensor) -> Tensor:
        # In x's own dtype, since a backward pass starts from the result as it was stored.
        scores = x if self.scale == 1 else x * self.scale
        return scores.log_softmax(self.dim) if self.log else scores.softmax(self.dim)

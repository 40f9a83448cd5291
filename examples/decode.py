"""The operator from Python, eager and compiled.

usage: .toolchain/bin/python examples/decode.py [build/lib/libopgate_torch.so]
"""

import os
import sys
from pathlib import Path

import torch

library = (
    sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[1] / "build/lib/libopgate_torch.so"
)
torch.ops.load_library(str(library))  # type: ignore[no-untyped-call]

# torch.compile needs a C++ compiler. A conda environment has one, which is not on the PATH.
for compiler in Path(sys.executable).parent.glob("*-conda-linux-gnu-g++"):
    os.environ.setdefault("CXX", str(compiler))

batch, key_heads, value_heads, width = 4, 2, 4, 64
query, key = torch.nn.functional.normalize(
    torch.randn(2, batch, key_heads, width), dim=-1
).bfloat16()
value = torch.randn(batch, value_heads, width).bfloat16()
beta = torch.rand(batch, value_heads).bfloat16()
log_decay = -torch.rand(batch, value_heads)
lengths = torch.ones(batch, dtype=torch.int32)
slots = torch.tensor([5, 0, 2, 7], dtype=torch.int32)


def decode_step(state: torch.Tensor) -> torch.Tensor:
    """One token for each sequence. The blocks that `slots` names are updated in place."""
    out: torch.Tensor = torch.ops.opgate.recurrent_gated_delta_rule(
        query,
        key,
        value,
        state,
        beta=beta,
        g=log_decay,
        actual_seq_lengths=lengths,
        ssm_state_indices=slots,
    )
    return out


before = torch.randn(8, value_heads, width, width)
eager_state, compiled_state = before.clone(), before.clone()
eager_out = decode_step(eager_state)
compiled_out = torch.compile(decode_step, fullgraph=True)(compiled_state)

assert torch.equal(eager_out, compiled_out)
assert torch.equal(eager_state, compiled_state)
updated = [
    block for block in range(len(before)) if not torch.equal(eager_state[block], before[block])
]
assert updated == sorted(slots.tolist())
print(f"eager and compiled agree; blocks {updated} were updated")

"""The built-in operators' maths in plain PyTorch, as one provider.

e2e_runner -i CASES --import plain_pytorch.py --provider plain=plain_pytorch.FORMULAS
"""

from pathlib import Path

from opgate.core.environment import import_file

FORMULAS = {
    f"torch.ops.opgate.{name}": function
    for file in sorted(Path(__file__).parent.glob("*/formula.py"))
    for name, function in import_file(file, f"{file.parent.name}_formula").FORMULAS.items()
}

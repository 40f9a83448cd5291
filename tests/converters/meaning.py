"""What a case file of the delta rule means, however its cells are written.

python -m converters.meaning FILE...    prints each file's digest
"""

import ast
import hashlib
import json
import math
import sys

from support import read_rows

PARSED = {"tensor_view_shapes", "tensor_dtypes", "input_data_ranges", "attributes"}
LAYOUT = {"tensor_storage_shapes", "tensor_view_strides", "tensor_view_offsets"}


def tensors_of(row):
    shapes = ast.literal_eval(row["tensor_view_shapes"])

    def entry(column, slot):
        return ast.literal_eval(row[column])[slot] if row.get(column) else None

    for slot, shape in enumerate(shapes):
        dtype, bounds = entry("tensor_dtypes", slot), entry("input_data_ranges", slot)
        dense = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        yield {
            "shape": shape,
            "dtype": dtype,
            # The runners fill index tensors with legal values, whatever their ranges.
            "range": [float(bound) for bound in bounds] if bounds and dtype != "int32" else None,
            "storage": entry("tensor_storage_shapes", slot) or shape,
            "strides": entry("tensor_view_strides", slot) or dense,
            "offset": entry("tensor_view_offsets", slot) or 0,
        }


def meaning_of(row):
    others = {name: cell for name, cell in row.items() if name not in PARSED | LAYOUT and cell}
    return (
        {"is_enabled": "True"}
        | others
        | {"tensors": list(tensors_of(row)), "attributes": ast.literal_eval(row["attributes"])}
    )


def digest_of(file):
    meanings = [meaning_of(row) for row in read_rows(file)]
    return hashlib.sha256(json.dumps(meanings, sort_keys=True).encode()).hexdigest()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(digest_of(name), name)

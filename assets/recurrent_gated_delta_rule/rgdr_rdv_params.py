r"""The release sweep: 69 shapes, each with both state dtypes, dense and padded.

params_to_cases --op recurrent_gated_delta_rule --rdv-file rgdr_rdv_params.py \
    --output-dir . --name rgdr_rdv
"""

Entry = dict[str, list[object]]


def shapes(
    batch_size: list[object], mtp: list[object], nk: int, nv: list[object], dk: int, dv: int
) -> Entry:
    return {"batch_size": batch_size, "mtp": mtp, "nk": [nk], "nv": nv, "dk": [dk], "dv": [dv]}


WEAK_DECAY: list[Entry] = [
    shapes([64], [2], 32, [32], 128, 128) | {"scale_value": [0.08838834]},
    shapes([1], [1], 65, [65], 1, 1),
    shapes([1, 2, 4, 8, 16, 32, 64], [1, 2], 128, [128], 4, 8),
    shapes([1, 2, 4, 8, 16, 32, 64], [1, 2], 128, [128], 16, 32),
    shapes([2, 4, 8, 16, 32], [1], 128, [128], 8, 16),
    shapes([64], [8], 128, [128], 4, 8),
    shapes([64], [2], 128, [128], 256, 256),
]

STRONG_DECAY: list[Entry] = [
    shapes([1, 4, 8, 32, 128, 256], [2], 4, [8], 128, 128),
    shapes([64], [1, 3, 4, 8], 4, [8], 128, 128),
    *(shapes([64], [2], nk, [nk, 2 * nk, 4 * nk], 128, 128) for nk in (1, 2, 4, 8, 16)),
    shapes([64], [2], 32, [32, 64, 256], 128, 128),
    *(shapes([64], [2], 4, [8], width, width) for width in (32, 64, 256, 512)),
]

ENABLED_PARAMS_RDV: list[Entry] = [
    entry
    | {
        "has_gamma": [True],
        "has_gamma_k": [True],
        "has_num_accepted_tokens": [True],
        "data_type": ["bfloat16"],
        "state_data_type": [state_data_type],
        "state_non_contiguous": [state_non_contiguous],
        "query_datarange": [[-1, 1]],
        "key_datarange": [[-1, 1]],
        "value_datarange": [[-10, 10]],
        "beta_datarange": [[0, 1]],
        "state_datarange": [[-10, 10]],
        "gamma_datarange": [decay],
        "gamma_k_datarange": [decay],
        "torch_api_name": ["torch_npu.npu_recurrent_gated_delta_rule"],
    }
    for state_non_contiguous in (False, True)
    for state_data_type in ("bfloat16", "float32")
    for entries, decay in ((WEAK_DECAY, (-1, 0)), (STRONG_DECAY, (-10, 0)))
    for entry in entries
]

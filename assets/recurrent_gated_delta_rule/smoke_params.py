r"""Small cases that reach each optional tensor, state dtype, length and kind of width.

params_to_cases --op recurrent_gated_delta_rule --rdv-file smoke_params.py \
    --output-dir . --name smoke
"""

SIZES = ("batch_size", "num_tokens", "block_num", "nk", "nv", "dk", "dv")
OPTIONALS = {"g": "has_gamma", "gk": "has_gamma_k", "accepted": "has_num_accepted_tokens"}


def case(
    name: str, remark: str, sizes: tuple[int, ...], state: str, optionals: str, **others: object
) -> dict[str, object]:
    values = dict(zip(SIZES, sizes, strict=True))
    return {
        "testcase_name": name,
        "remark": remark,
        **values,
        "state_data_type": state,
        **{OPTIONALS[optional]: True for optional in optionals.split()},
        "scale_value": round(values["dk"] ** -0.5, 6),
        "beta_datarange": (0.004, 0.996),
        **others,
    }


ENABLED_PARAMS = [
    case(
        "decode_f32_state",
        "one token at the usual head size",
        (4, 4, 6, 2, 4, 128, 128),
        "float32",
        "g",
    ),
    case(
        "decode_bf16_state",
        "every optional tensor",
        (3, 3, 3, 2, 2, 64, 128),
        "bfloat16",
        "g gk accepted",
    ),
    case(
        "no_optionals",
        "no decay; starts from the first block",
        (2, 4, 5, 1, 2, 32, 48),
        "float32",
        "",
        scale_value=0.75,
    ),
    case("only_gk", "three value heads to a key head", (2, 6, 8, 2, 6, 24, 16), "bfloat16", "gk"),
    case(
        "only_accepted",
        "speculative decode without decay",
        (3, 12, 12, 1, 1, 16, 40),
        "float32",
        "accepted",
    ),
    case(
        "tokens_1_to_8",
        "every length; weak decay remembers the start",
        (8, 36, 40, 2, 4, 20, 12),
        "float32",
        "g gk accepted",
        actual_seq_lengths=[3, 8, 1, 6, 2, 7, 4, 5],
        key_datarange=(-0.3, 0.3),
        gamma_datarange=(-0.05, 0),
        gamma_k_datarange=(-0.05, 0),
    ),
    case(
        "odd_widths_f32",
        "tails on every vector size",
        (3, 15, 17, 3, 3, 67, 33),
        "float32",
        "g gk",
        key_datarange=(-0.2, 0.2),
    ),
    case(
        "odd_widths_bf16",
        "rows narrower than a vector",
        (2, 14, 14, 1, 5, 13, 7),
        "bfloat16",
        "g accepted",
    ),
    case("width_1", "the smallest head", (2, 3, 4, 5, 5, 1, 1), "bfloat16", "gk accepted"),
    case(
        "padded_state_f32",
        "each head is padded by one row",
        (3, 6, 9, 2, 4, 40, 24),
        "float32",
        "g gk accepted",
        state_non_contiguous=True,
    ),
    case(
        "padded_state_bf16",
        "blocks are padded by one head and start at an offset",
        (2, 8, 10, 1, 3, 31, 17),
        "bfloat16",
        "g accepted",
        state_padding=(0, 1, 0, 0),
        state_offset=17 * 31,
    ),
    case(
        "widest",
        "the largest head",
        (1, 2, 2, 1, 2, 512, 511),
        "bfloat16",
        "g gk accepted",
        key_datarange=(-0.1, 0.1),
    ),
]

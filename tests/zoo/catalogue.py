"""The zoo's kernels: which are right, which are wrong, and what the gate must say of each."""

import json
from dataclasses import dataclass
from pathlib import Path

from support import ACLNN_RUNNER, ASSETS, E2E_RUNNER, cases_of, read_rows, run, zoo

CORRECT = ["plain", "backwards", "pairwise", "fused", "exp2", "flush_to_zero", "float64"]

KINDS = {
    "K01": "Offset wraps at 32 bits",
    "K02": "State transposed",
    "K03": "Wrong head",
    "K04": "Strides ignored",
    "K05": "Pool pitch taken for the block size",
    "K06": "Update lands in a copy",
    "K07": "Pad index used as an address",
    "K08": "Padding and block 0 confused",
    "K09": "Wrong speculative checkpoint",
    "K10": "Convolution history misplaced",
    "K11": "Empty or uneven sequences",
    "K12": "Work past a fixed capacity dropped",
    "K13": "Tail read too far",
    "K14": "Tail written too far",
    "K15": "Output left unwritten",
    "K16": "Workspace misused",
    "K17": "A block's last contents leak in",
    "K18": "Race",
    "K19": "Narrow intermediate",
    "K20": "Truncating store",
    "K21": "Epsilon misplaced",
    "K22": "Overflow becomes NaN",
    "K23": "Rotary geometry wrong",
    "K24": "Option ignored",
    "K25": "Read-only input changed",
    "K26": "Mutation lost when compiled",
    "K27": "Stale cached plan",
    "K28": "Work done at the wrong time",
    "K29": "Invalid call accepted",
    "K30": "First call steps twice",
    "K31": "Returned buffer reused",
    "K32": "Declared layout wrong",
}

BOUND = "outside the strict bound"
CONV, SCATTER, ROTARY = "causal_conv1d_update", "scatter_pa_kv_cache", "apply_rotary_pos_emb_v2"


@dataclass(frozen=True)
class Fault:
    name: str
    reason: str  # a regular expression for the first failure's reason
    probe: str = "standard"
    extension: str = ""  # that the library claims, where only then it is at fault
    torch: bool = False
    operator: str = ""  # if it is not the delta rule


FAULTS = [
    Fault("K01_unsigned_offset", "stateRef: .*must not touch", probe="huge"),
    Fault("K01_31_bit_offset", "stateRef: .*must not touch", probe="huge"),
    Fault("K02_state_transposed", f"stateRef: .*{BOUND}"),
    Fault("K03_heads_grouped_by_remainder", "only heads 1 and 4"),
    Fault("K03_one_head_wrong", r"stateRef: .*only head 7, always -1 times the golden"),
    Fault("K04_beta_read_as_dense", BOUND),
    Fault("K04_slots_read_as_dense", f"{BOUND}|SIGSEGV"),
    Fault("K04_gk_without_offset", BOUND),
    Fault("K04_key_with_strides_of_query", BOUND),
    Fault("K04_out_written_as_dense", "out: .* in the gaps between its strided rows"),
    Fault("K04_fast_path_ignores_strides", BOUND),
    Fault("K05_blocks_taken_as_packed", "stateRef: .* in the gaps between its strided rows"),
    Fault("K05_length_taken_from_pitch", "^stateRef: .* in the gaps between its strided rows"),
    Fault("K05_fast_path_takes_pool_as_packed", "^stateRef: .* in the gaps between"),
    Fault("K06_update_lands_in_copy", "^stateRef: .*unchanged from its input"),
    Fault("K07_pad_used_as_address", "stateRef: .* before the start", extension="padding"),
    Fault("K08_pad_clamped_to_zero", "stateRef: .*only block 0", extension="padding"),
    Fault("K08_slot_zero_skipped", "out: .*always zero"),
    Fault("K09_accepted_ignored", BOUND),
    Fault("K09_accepted_capped", BOUND),
    Fault("K09_accepted_read_for_32_sequences", BOUND),
    Fault("K09_checkpoint_one_off", BOUND),
    Fault("K09_only_last_state_stored", "^stateRef: .*(never written|unchanged from its input)"),
    Fault("K11_lengths_taken_as_even", BOUND),
    Fault("K11_empty_sequence_ends_batch", "out: .*never written", extension="any_length"),
    Fault("K12_grid_of_65535", r"out: .*only the last \d+ tokens, never written"),
    Fault("K12_two_heads_to_a_key", "out: .*heads.*never written"),
    Fault("K12_rows_past_256_dropped", r"out: .*only (the last \d+ columns|column 256)"),
    Fault("K12_tail_of_columns_dropped", "stateRef: .*only (the last [2-7] columns|column 8)"),
    Fault("K13_tail_read_and_zeroed", "NaN"),
    Fault("K14_one_element_past_out", "^out: 2 bytes past the end were written$"),
    Fault("K14_tail_copied_between_buffers", "^out: 2 bytes past the end"),
    Fault("K14_whole_vector_stored", r"^out: \d+ bytes past the end were written"),
    Fault("K15_last_element_unwritten", "out: .*only one element, never written"),
    Fault("K15_zeros_not_stored", "out: .*never written"),
    Fault("K16_workspace_taken_as_zero", "always NaN"),
    Fault("K16_workspace_overrun", "^workspace: 4 bytes past the end were written$"),
    Fault("K17_block_cleared_by_product", "stateRef: .*always NaN"),
    Fault("K18_stale_read_now_and_then", f"other bits than launch 1|{BOUND}"),
    Fault("K18_order_varies", "stateRef: launch 2 gave other bits than launch 1"),
    Fault("K19_narrow_sum", "narrow intermediate"),
    Fault("K19_gate_in_bfloat16", "narrow intermediate"),
    Fault("K19_delta_in_bfloat16", "narrow intermediate"),
    Fault("K19_state_carried_as_stored", "narrow intermediate"),
    Fault("K20_state_truncated", "^stateRef: .*always toward zero"),
    Fault("K20_out_truncated", "^out: .*always toward zero"),
    Fault("K21_decay_has_a_floor", BOUND),
    Fault("K21_small_delta_skipped", BOUND),
    Fault("K22_decay_as_quotient", f"NaN|{BOUND}"),
    Fault("K22_delta_beyond_float16", "relative error of inf"),
    Fault("K24_scale_ignored", r"^out: .*always [\d.]+ times the golden"),
    Fault("K24_g_dropped", BOUND),
    Fault("K24_gk_dropped", BOUND),
    Fault("K24_gk_needs_g", BOUND),
    Fault("K25_gate_replaced_by_decay", "^g: .*changed in this read-only input"),
    Fault("K27_stale_address", "after a call with other addresses|depends on earlier calls"),
    Fault("K27_stale_strides", "after a call with other strides|depends on earlier calls"),
    Fault("K27_stale_scale", "after a call with other attributes|depends on earlier calls"),
    Fault("K27_rebinding_ignored", "^with a reused executor and rebound inputs"),
    Fault("K28_lengths_read_when_sizing", "^with data that changed after the sizing call"),
    Fault("K28_sizing_clears_out", "^the sizing call must write nothing: out"),
    Fault("K28_stream_bypassed", "^with inputs that arrive by earlier work"),
    Fault("K29_any_width_accepted", "the call was accepted", probe="invalid"),
    Fault("K29_beta_not_checked", "the call was accepted", probe="invalid"),
    Fault("K29_short_workspace_accepted", "the call was accepted.*workspace: ", probe="invalid"),
    Fault("K30_tuning_runs_on_real_state", "^the first launch was wrong and a later one right"),
    Fault("K06_contiguous_copy", "state: .*unchanged from its input", torch=True),
    Fault("K14_past_returned_tensor", "^out: 2 bytes past the end", torch=True),
    Fault("K15_output_never_filled", "^out: .*never written", torch=True),
    Fault("K26_write_undeclared", "^state: .*the schema does not declare", torch=True),
    Fault("K31_output_cached", "^out: .*memory of an earlier result", torch=True),
    Fault("K32_meta_dtype", "^out: the meta kernel promises float32", torch=True),
    Fault("K32_meta_keeps_strides_of_value", "^out: the meta kernel promises", torch=True),
    Fault("K32_wrong_shape", r"out: it is bfloat16 \(\d+, \d+\), but must be", torch=True),
    Fault("K08_row_0_always_skipped", "y: .*never written", operator=CONV),
    Fault("K10_taps_reversed", f"^y: .*{BOUND}", operator=CONV),
    Fault("K10_window_from_the_far_end", f"convStatesRef: .*{BOUND}", operator=CONV),
    Fault("K10_offset_ignored", "convStatesRef: ", operator=CONV),
    Fault("K10_history_not_shifted", "^convStatesRef: .*unchanged from its input", operator=CONV),
    Fault("K17_history_cleared_by_product", "^convStatesRef: .*NaN", operator=CONV),
    Fault("K17_slot_cleared_by_product", "^keyCacheRef: .*always NaN", operator=SCATTER),
    Fault("K18_partner_read_after_its_write", "^queryRef: .*the last 64 columns", operator=ROTARY),
    Fault("K19_rstd_in_the_input_dtype", f"^yOut: .*{BOUND}", operator="rms_norm"),
    Fault("K19_rounded_before_gamma", f"^yOut: .*{BOUND}", operator="rms_norm"),
    Fault("K20_norm_truncated", "toward zero", operator="add_rms_norm"),
    Fault("K21_epsilon_omitted", f"rstdOut: .*{BOUND}", operator="rms_norm"),
    Fault("K21_epsilon_outside_the_root", f"rstdOut: .*{BOUND}", operator="gemma_rms_norm"),
    Fault("K21_epsilon_as_a_floor", f"rstdOut: .*{BOUND}", operator="add_rms_norm"),
    Fault("K21_epsilon_added_to_the_sum", f"rstdOut: .*{BOUND}", operator="rms_norm"),
    Fault("K22_squares_in_float16", f"rstdOut: .*{BOUND}", operator="rms_norm"),
    Fault("K22_sigmoid_as_quotient", "^out: .*always NaN", operator="swi_glu"),
    Fault("K23_pairs_follow_the_head_width", f"^queryRef: .*{BOUND}", operator=ROTARY),
    Fault("K23_pairing_swapped", f"^queryRef: .*{BOUND}", operator=ROTARY),
    Fault("K23_quarter_taken_as_half", f"^queryRef: .*{BOUND}", operator=ROTARY),
    Fault("K23_whole_head_turned", "^queryRef: .*must not touch", operator=ROTARY),
    Fault("K24_gemma_without_its_one", f"^yOut: .*{BOUND}", operator="gemma_rms_norm"),
    Fault("K24_activation_ignored", f"^y: .*{BOUND}", operator=CONV),
    Fault("K24_cache_mode_ignored", "^keyCacheRef: .*must not touch", operator=SCATTER),
]
FAMILY_OPERATORS = sorted({fault.operator for fault in FAULTS} - {""})


def supports(**content):
    """The flag for a file that says this of the delta rule."""
    Path("supports.json").write_text(json.dumps({"recurrent_gated_delta_rule": content}))
    return "--supports=supports.json"


def run_bundled(fault, *flags):
    """The bundled cases on a faulty kernel, up to the first failure."""
    if fault.operator:
        flags = [zoo("zoo_family"), "--fail-fast", *flags]
        return run(ACLNN_RUNNER, cases_of(fault.operator), *flags, ZOO_KERNEL=fault.name)
    runner, cases, library = (
        (E2E_RUNNER, "smoke_e2e.csv", "zoo_torch")
        if fault.torch
        else (ACLNN_RUNNER, "smoke_aclnn.csv", "zoo")
    )
    claims = [supports(extensions=[fault.extension])] if fault.extension else []
    flags = [zoo(library), "--fail-fast", *claims, *flags]
    # One small case, then two, and then all: most faults need no more than the first.
    for rows in ("3", "3,6", "0-11"):
        result = run(runner, ASSETS / cases, f"--ti={rows}", *flags, ZOO_KERNEL=fault.name)
        if result.status != 0:
            break
    return result


def first_failure(result):
    return next((row for row in result.rows if row["precision_status"] == "FAIL"), None)


def bundled(*names):
    rows = {row["testcase_name"]: row for row in read_rows(ASSETS / "smoke_aclnn.csv")}
    return [rows[name] for name in names]

// Decides each row by its segment's threshold.

// Writes 1 for a flagged score, 0 for another, and 2 for one that is not finite. The truth holds the segments.
__global__ void __launch_bounds__(256, 2) flag_rows(Rows rows, const u64* last_flagged_keys, const u8* flags_any, u8* flags) {
  for (i64 row = thread_in_grid(); row < rows.count; row += threads_in_grid()) {
    u8 decision = 0;
    if (is_kept(rows, row)) {
      const i64 segment = load_label<AnyType>(rows.truth, row).value;
      const Keyed score = load_as<AnyType>(rows.prediction, row, 0, [](auto value) { return key_of(value); });
      decision = score.finite ? flags_any[segment] && score.key <= last_flagged_keys[segment] : 2;
    }
    flags[row] = decision;
  }
}

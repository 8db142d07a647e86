// Finds the distinct labels of a column, and replaces labels with codes. The column is `rows.truth`.

// `set` is zeroed: 2^slot_bits slots of an open-addressing hash set, then these three words.
// Zero marks an empty slot, so the label 0 is recorded apart.
enum { SET_SIZE, SET_HAS_ZERO, SET_HAS_NON_LABEL };

// Gives up once more than `room` labels are in, which leaves SET_SIZE above `room`.
__global__ void __launch_bounds__(256, 2) find_labels(Rows rows, int slot_bits, u64 room, u64* set) {
  const u64 slots = 1ULL << slot_bits;
  u64* state = set + slots;
  bool has_zero = false, whole = true, has_room = true;

  auto insert = [&](u64 label) {
    u64 slot = label * 0x9e3779b97f4a7c15ULL >> (64 - slot_bits);
    for (u64 probes = 0; probes < slots; probes++, slot = (slot + 1) & (slots - 1)) {
      // A slot changes only once, so a cached copy is either right or empty; the atomic settles the latter.
      u64 found = __ldca(&set[slot]);
      if (found == label) return true;
      if (found == 0) {
        if (__ldcg(&state[SET_SIZE]) > room) return false;
        found = atomicCAS(&set[slot], 0ULL, label);
        if (found == 0) atomicAdd(&state[SET_SIZE], 1ULL);
        if (found == 0 || found == label) return true;
      }
      if (probes % 32 == 31 && __ldcg(&state[SET_SIZE]) > room) return false;
    }
    return false;
  };

  u64 last_seen = 0;
  for_each_batch<Batch<AnyType, Unread, false>>(rows, [&](const auto& batch) {
    Label labels[QUAD];
    batch.truth.labels(labels);
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
      if (!batch.kept(i)) continue;
      u64 label = labels[i].value;
      whole &= labels[i].whole;
      has_zero |= label == 0;
      if (label == 0 || label == last_seen || !whole || !has_room) continue;
      has_room = insert(label);
      last_seen = label;
    }
    return whole && has_room;
  });
  if (__syncthreads_or(has_zero) && threadIdx.x == 0) atomicMax(&state[SET_HAS_ZERO], 1ULL);
  if (__syncthreads_or(!whole) && threadIdx.x == 0) atomicMax(&state[SET_HAS_NON_LABEL], 1ULL);
}

// The fields are a flag for a value that is no label, and the first row whose label is not in `labels`.
template <class Code>
__global__ void __launch_bounds__(256, 2) encode_labels(Rows rows, const i64* labels, const Code* codes, u64 count,
                                                     Code* encoded, u64* partials) {
  auto position = [&](i64 label) {
    u64 at = u64(label) - u64(labels[0]);  // no search is needed for consecutive labels
    if (at < count && labels[at] == label) return at;
    at = 0;
    for (u64 remaining = count; remaining > 1; remaining -= remaining / 2) {
      if (labels[at + remaining / 2] <= label) at += remaining / 2;
    }
    return labels[at] == label ? at : count;
  };

  i64 first_unknown = NO_ROW;
  bool whole = true;
  for_each_batch<Batch<AnyType, Unread, false>>(rows, [&](const auto& batch) {
    Label values[QUAD];
    batch.truth.labels(values);
#pragma unroll
    for (int i = 0; i < QUAD; i++) {
      u64 at = batch.kept(i) && count ? position(values[i].value) : count;
      if (batch.kept(i)) whole &= values[i].whole;
      if (batch.kept(i) && at == count) first_unknown = Least{}(first_unknown, batch.row + i);
      if (batch.row + i < rows.count) encoded[batch.row + i] = at < count ? codes[at] : 0;
    }
    return true;
  });
  store_partial(partials, 0, i64(!whole), Greatest{});
  store_partial(partials, 1, first_unknown, Least{});
}

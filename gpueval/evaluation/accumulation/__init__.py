"""`Accumulator`, which evaluates rows that arrive in batches, and the state that it keeps of them."""

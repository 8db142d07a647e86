"""The sums and counts that kernels produce, and every metric as a formula on them."""

"""Running an algorithm over sets: batches, passes, threads and compiled kernels."""

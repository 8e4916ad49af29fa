"""Many inputs at once: finding them, naming their results, workers and resuming."""

"""The independence sampler: its kernel, its proposal mixture, and the warm-up that fits that."""

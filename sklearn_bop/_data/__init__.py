"""Read and check users' columns: their values, classes, groups and clusters."""

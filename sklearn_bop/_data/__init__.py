"""Read and check users' columns: their values, classes, bins and groups."""

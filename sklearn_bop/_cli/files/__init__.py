"""Turn files into a table of cells, losing no row."""

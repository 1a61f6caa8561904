"""Turn a CSV, TSV, Parquet or xlsx file into a table of cells, losing no row."""

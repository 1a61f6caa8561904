"""Read users' files, losing no row.

`parts` finds them, and `files` opens them as a `table` of cells, with the help of
`text`, `workbook` and `columnar`.

`numbers`, `dates`, `categories` and `groups` interpret the columns. Each of those
checks the cells and returns an expression that converts them, so that the rows of a
Parquet file can stay on disk.
"""

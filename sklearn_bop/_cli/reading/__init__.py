"""Read users' files, losing no row.

`files` opens them as a `table` of cells, with the help of `text` and `workbook`. Then
`numbers`, `categories` and `groups` interpret the columns. Each of those checks the
cells and returns an expression that converts them, so that the rows of a Parquet file
can stay on disk.
"""

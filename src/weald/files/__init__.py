"""Read and write table files as people save them: CSV, TSV, Parquet, Excel and JSON Lines."""

from weald.files.model_inputs import read_for
from weald.files.reading import STANDARD_INPUT, TABLE_SUFFIXES, TableFile, read_file
from weald.files.writing import check_writable, stores_types, write_table
from weald.tables.reading.parsing.options import ReadOptions

__all__ = [
    "STANDARD_INPUT",
    "TABLE_SUFFIXES",
    "ReadOptions",
    "TableFile",
    "check_writable",
    "read_file",
    "read_for",
    "stores_types",
    "write_table",
]

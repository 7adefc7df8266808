"""Table files as people save them: CSV, TSV, Parquet and Excel, in and out."""

from weald.cli.files.columns import Kind
from weald.cli.files.options import ReadOptions
from weald.cli.files.reading import TABLE_SUFFIXES, TableFile, read_table
from weald.cli.files.writing import check_writable, stores_types, write_table

__all__ = [
    "TABLE_SUFFIXES",
    "Kind",
    "ReadOptions",
    "TableFile",
    "check_writable",
    "read_table",
    "stores_types",
    "write_table",
]

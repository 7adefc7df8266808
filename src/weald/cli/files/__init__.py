"""Table files as people save them: CSV, TSV, Parquet and Excel, in and out."""

from weald.cli.files.columns import Kind
from weald.cli.files.options import ReadOptions
from weald.cli.files.reading import TableFile, read_table
from weald.cli.files.writing import check_writable, write_table

__all__ = ["Kind", "ReadOptions", "TableFile", "check_writable", "read_table", "write_table"]

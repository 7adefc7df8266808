"""Read and write Excel workbooks with openpyxl, which the `excel` extra installs."""

from typing import Any


def load_openpyxl() -> Any:
    try:
        import openpyxl
    except ImportError as error:
        raise ValueError("Excel files need the extra weald[excel]: pip install openpyxl") from error
    return openpyxl

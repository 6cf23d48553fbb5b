"""Encode tables as spreadsheet files, escaping text that would be evaluated as a formula."""

import io
import re

import pandas as pd

_FORMULA_PATTERN = r"^(?![-+]?\d*\.?\d+$)([=+\-@\t\r])"


def encode_table(table: pd.DataFrame, suffix: str) -> bytes:
    """Return `table` as xlsx, TSV or CSV, according to `suffix`."""
    escaped_table = _replace_in_text_columns(table, _FORMULA_PATTERN, r"'\1")
    if suffix.lower() == ".xlsx":
        buffer = io.BytesIO()
        escaped_table.to_excel(buffer, index=False)
        return buffer.getvalue()
    separator = "\t" if suffix.lower() in (".tsv", ".txt") else ","
    return bytes(escaped_table.to_csv(sep=separator, index=False, lineterminator="\n").encode())


def decode_csv(content: bytes, text_columns: tuple[str, ...]) -> pd.DataFrame:
    """Invert `encode_table`. `text_columns` are read as text, even if they hold only digits."""
    dtypes = dict.fromkeys(text_columns, str)
    table = pd.read_csv(io.BytesIO(content), dtype=dtypes, keep_default_na=False, na_values=[""])
    return _replace_in_text_columns(table, f"^'(?={_FORMULA_PATTERN[1:]})", "")


def _replace_in_text_columns(table: pd.DataFrame, pattern: str, replacement: str) -> pd.DataFrame:
    """Substitute in every column of text, once for each distinct label."""
    table = table.copy(deep=False)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        labels = table[name].dropna().unique()
        mapping = {label: re.sub(pattern, replacement, str(label)) for label in labels}
        table[name] = table[name].map(mapping)
    return table

"""Bytes become text by a fixed rule, and text that is not a table is refused."""

import gzip

import pytest

from mcparity import InputError
from mcparity.core.text_files import decode_text
from mcparity.io.tables.reader import parse_text
from mcparity.io.tables.table import normalize_name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("name", ["durée", "año", "€"])
def test_header_is_decoded(encoding, name):
    assert decode_text(f"{name}\r\n1\r\n".encode(encoding), "f.csv") == f"{name}\n1\n"


def test_binary_file_is_refused():
    with pytest.raises(InputError, match="not a text file"):
        decode_text(gzip.compress(b"a,b\n1,2\n"), "f.csv")


@pytest.mark.parametrize("text", ['{"a": [1, 2]}', '[\n {"a": 1}\n]', "[1, 2.5]\n"])
def test_json_is_not_parsed_as_a_table(text):
    with pytest.raises(InputError, match="is JSON"):
        parse_text(text, "f.txt")


def test_title_in_brackets_is_not_json():
    assert parse_text("[2024] Study\na,b,c\n1,2,3\n4,5,6\n", "f.csv").names == ("a", "b", "c")


@pytest.mark.parametrize("padding", ["(", " "])
def test_very_long_name_is_normalized(padding):
    """A pattern that backtracks takes minutes on these."""
    assert normalize_name("A" + padding * 300_000 + "b") == "ab"

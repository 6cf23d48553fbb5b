"""Read delimited text, workbooks and in-memory data as tables of text cells."""

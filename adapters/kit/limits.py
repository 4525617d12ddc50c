"""How much of a log is read. Whatever is past a limit is skipped and counted."""

MAX_LINE_BYTES = 64 * 2**20
MAX_DOCUMENT_BYTES = 256 * 2**20
"""A JSON or CSV file, or one compressed value in a database."""
MAX_DECOMPRESSED_BYTES = 2 * 2**30
"""A compressed file of lines, which is streamed."""

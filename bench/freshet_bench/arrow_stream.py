"""Counts the rows of an Arrow IPC stream from its message headers, which are FlatBuffers."""

from struct import unpack_from

# The places of fields in the format's Message and RecordBatch tables.
HEADER_TYPE, HEADER, BODY_LENGTH = 1, 2, 3
BATCH_LENGTH = 0
RECORD_BATCH = 3


def count_rows(stream: bytes) -> int:
    """Of the batches that are there in full."""
    rows = position = 0
    # A message is a marker, the size of its metadata, the metadata and a body. Size 0 is the end.
    while position + 8 <= len(stream) and (size := _read(stream, "<i", position + 4)):
        message = _follow(stream, position + 8)
        position += 8 + size + _scalar(stream, message, BODY_LENGTH, "<q")
        if position <= len(stream) and _scalar(stream, message, HEADER_TYPE, "<B") == RECORD_BATCH:
            batch = _follow(stream, message + _offset(stream, message, HEADER))
            rows += _scalar(stream, batch, BATCH_LENGTH, "<q")
    return rows


def _read(stream: bytes, layout: str, position: int) -> int:
    return int(unpack_from(layout, stream, position)[0])


def _follow(stream: bytes, pointer: int) -> int:
    return pointer + _read(stream, "<I", pointer)


def _offset(stream: bytes, table: int, field: int) -> int:
    """Of a field within its table, or 0 if it was left out."""
    vtable = table - _read(stream, "<i", table)
    entry = 4 + 2 * field
    return _read(stream, "<H", vtable + entry) if entry < _read(stream, "<H", vtable) else 0


def _scalar(stream: bytes, table: int, field: int, layout: str) -> int:
    offset = _offset(stream, table, field)
    return _read(stream, layout, table + offset) if offset else 0

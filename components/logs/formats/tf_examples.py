"""Reads the `tf.Example`s that a stock ExampleGen writes, one for each event."""

import itertools
import struct
from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from intentrec.components.logs.columns import Wanted
from intentrec.components.logs.formats.chunks import Chunk
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import MAX_ROW_BYTES


def read_tf_examples(stream: IO[bytes], wanted: Wanted) -> Iterator[Chunk]:
    """Yields the columns of `stream` that are `wanted`."""
    from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder  # It loads TensorFlow.

    for records in itertools.batched(_records(stream), wanted.rows, strict=False):
        batch = ExamplesToRecordBatchDecoder().DecodeBatch(list(records))
        ours = {found: name for name, found in wanted.find(batch.schema.names).items()}
        yield Chunk({n: _column(ours.get(n, ""), batch.column(n)) for n in batch.schema.names})


def _records(stream: IO[bytes]) -> Iterator[bytes]:
    """A TFRecord is a length and its checksum, then the data and its checksum."""
    while head := stream.read(12):
        size = struct.unpack("<Q", head[:8].ljust(8))[0]
        if size > MAX_ROW_BYTES or len(record := stream.read(size + 4)) < size + 4:
            raise EOFError("a record is not whole")
        yield record[:-4]


def _column(name: str, lists: pa.Array) -> pa.Array:
    """Unwraps a feature's lists into single values or nulls, unless any list has several."""
    if pa.types.is_null(lists.type):
        return lists
    if name == "timestamp" and pa.types.is_floating(lists.type.value_type):
        raise InputError("timestamp is a 32-bit float, which has lost minutes. Use whole numbers.")
    if (pc.max(pc.list_value_length(lists)).as_py() or 0) > 1:
        return lists
    return pc.list_slice(lists, 0, 1, return_fixed_size_list=True).values

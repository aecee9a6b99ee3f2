"""Writing the risk topic to a file while a replay runs."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import pyarrow as pa
from pyarrow import json

from scorer.io.output import format_of, write_lines, write_tables
from scorer.kafka.reader import TopicReader
from scorer.kafka.settings import Kafka

_TOPIC_FIELDS = (("closed", pa.bool_()), ("revision", pa.int64()), ("withdrawn", pa.bool_()))


class _Abandoned(Exception):
    pass


@contextmanager
def recording(kafka: Kafka, path: Path, row_schema: pa.Schema) -> Iterator[Callable[[], None]]:
    """The file appears when the block has ended well. Gives a check that raises if the writing has failed."""
    ended, complete = threading.Event(), threading.Event()

    def records() -> Iterator[list[bytes]]:
        with TopicReader(kafka, kafka.risk) as reader:
            while not ended.is_set():
                yield [message.value or b"" for message in reader.poll()]
            if not complete.is_set():
                raise _Abandoned
            for messages in reader.catch_up():
                yield [message.value or b"" for message in messages]

    def write() -> None:
        if format_of(path) == "jsonl":
            write_lines(records(), path)
        else:
            write_tables(_tables(records(), pa.schema([*row_schema, *_TOPIC_FIELDS])), path)

    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(write)
        try:
            yield lambda: writing.result() if writing.done() else None
            complete.set()
        finally:
            ended.set()
        writing.result()


def _tables(batches: Iterator[list[bytes]], schema: pa.Schema) -> Iterator[pa.Table]:
    options = json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    yield schema.empty_table()
    for lines in filter(None, batches):
        yield json.read_json(BytesIO(b"\n".join(lines)), parse_options=options)

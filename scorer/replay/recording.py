"""Writing the risk topic to a file while a replay runs."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pyarrow as pa

from scorer.io.output import format_of, write_lines, write_tables
from scorer.kafka.reader import TopicReader
from scorer.kafka.settings import Kafka
from scorer.rows.risk_row import read_table


class _Abandoned(Exception):
    """The replay failed, so its file must not appear."""


def write_records(records: Iterable[list[bytes]], path: Path, row_schema: pa.Schema) -> None:
    if format_of(path) == "jsonl":
        write_lines(records, path)
    else:
        batches = chain([list[bytes]()], filter(None, records))  # the empty one gives the columns
        write_tables((read_table(batch, row_schema) for batch in batches), path)


@contextmanager
def recording(kafka: Kafka, path: Path, row_schema: pa.Schema) -> Iterator[Callable[[], None]]:
    """The file appears only if the block ends without error. Yields a check that raises a write error."""
    ended, complete = threading.Event(), threading.Event()

    def records() -> Iterator[list[bytes]]:
        with TopicReader(kafka, kafka.risk) as reader:
            while not ended.is_set():
                yield [message.value or b"" for message in reader.poll()]
            if not complete.is_set():
                raise _Abandoned
            for messages in reader.catch_up():
                yield [message.value or b"" for message in messages]

    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(write_records, records(), path, row_schema)
        try:
            yield lambda: writing.result() if writing.done() else None
            complete.set()
        finally:
            ended.set()
        writing.result()

"""Sending the hour that a large unit has just closed, against python-hl7's client with ready-made messages.

python -m benchmarks.send [BEDS]
"""

import sys
import tempfile
import time
from pathlib import Path

import orjson
from hl7.client import MLLPClient

from scorer.interop.identity import Identity
from scorer.interop.messages import Identifier
from scorer.sending.hl7 import MllpDestination
from scorer.sending.sender import Sender
from scorer.store.store import Store, now_ms
from scorer.vocabulary.alert_limits import AlertLimits
from tests.scorer.sending.receivers import hl7_receiver
from tests.scorer.ward.building import row


def main(beds: int) -> None:
    stays = [f"synthetic-{at}" for at in range(beds)]
    known = {stay: Identity(stay, "Quixote", "Alonso", (Identifier(stay, "HOSP", True),)) for stay in stays}
    with tempfile.TemporaryDirectory() as folder, Store(Path(folder), create=True) as store:
        with hl7_receiver() as receiver:
            destination = MllpDestination(receiver.address)
            sender = Sender(store, destination, AlertLimits(), time.monotonic, lambda stay_ids: known)
            rows = [orjson.dumps(row(stay, closed=True)) for stay in stays]
            store.risk.append(stays, rows, [now_ms()] * beds)
            started, cpu = time.perf_counter(), time.thread_time()
            while sender.outcomes["delivered"] < beds:
                sender.step()
            ours, cpu = time.perf_counter() - started, time.thread_time() - cpu
            destination.close()

            messages, (host, port) = list(map(str, receiver.accepted)), receiver.address.split(":")
            started = time.perf_counter()
            with MLLPClient(host, int(port)) as client:
                for message in messages:
                    client.send_message(message)
            peer = time.perf_counter() - started
        print(f"{beds:,} results in {ours:.2f} s, with {cpu / beds * 1000:.2f} ms of CPU each")
        print(f"{ours / peer:.1f} times the time of a bare client, which builds and records nothing")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)

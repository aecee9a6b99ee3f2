"""`msofa run` as a process, and a drill that kills it and fills its disk while a hospital sends."""

import json
import multiprocessing
import random
import re
import resource
import socket
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.client import HTTPException
from types import SimpleNamespace
from urllib.request import Request, urlopen

from scorer.store.store import Store
from tests.support import hospital_messages as hl7
from tests.support.drivers import get, stored_json
from tests.support.latest_rows import LatestRows, scored
from tests.support.waiting import until

ANY_PORTS = ["--mllp-port=0", "--gateway-port=0", "--ward-port=0", "--port=0"]
_ANNOUNCED = re.compile(r":(\d+), FHIR at (.*)/fhir\nward page: (.*)\nmetrics: (.*)/metrics\n")


def addresses(output):
    """What the server's first lines say, or None if they are not all there yet."""
    found = _ANNOUNCED.search(output)
    return found and SimpleNamespace(mllp=int(found[1]), gateway=found[2], ward=found[3], metrics=found[4])


def _run(arguments, folder):
    from tests.support.warm_server import run

    run(arguments, folder)


@contextmanager
def forked(folder, *options):
    """A server on `folder`/data, which the block's end kills."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.support.warm_server", __name__])
    arguments = ["run", f"--data={folder / 'data'}", "--icu-locations=ICU", "--frozen", *ANY_PORTS, *options]
    (folder / "out").write_text("")
    process = context.Process(target=_run, args=(arguments, folder))
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def listening(process, folder):
    def announced():
        assert process.is_alive(), (folder / "log").read_text()
        return addresses((folder / "out").read_text())

    return until(announced, step_seconds=0.01)


def wait_until_live(server):
    until(lambda: '"state":"live"' in get(f"{server.ward}/api/stays")[1], step_seconds=0.02)


@contextmanager
def full_disk(process):
    """The process can write to no file."""
    limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    yield
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)


def hours_now():
    """On the scale of `hospital_messages`."""
    return (datetime.now(UTC) - hl7.START) // timedelta(hours=1)


def send_hl7(server, message):
    """The acknowledgement's code, or None."""
    with suppress(OSError), socket.create_connection(("127.0.0.1", server.mllp), timeout=60) as connection:
        connection.sendall(b"\x0b" + message.encode() + b"\x1c\r")
        return (found := re.search(rb"\rMSA\|(\w+)", connection.recv(65536))) and found[1].decode()
    return None


def post_events(server, body):
    """Whether all were acknowledged."""
    request = Request(f"{server.gateway}/events", body, {"Content-Type": "application/json"})
    with suppress(OSError, HTTPException), urlopen(request, timeout=60) as response:
        return not json.load(response)["rejected"]
    return False


class _Sender:
    """Synthetic patients, one after another. Only a message that has no acknowledgement is sent again."""

    def __init__(self, name, chance, over_mllp):
        self.readings = defaultdict(set)  # by bed: the time and value of each
        self.acknowledged, self.is_last_patient = 0, False
        self._chance, self._over_mllp = chance, over_mllp
        self._messages = self._patients(name)
        self._unsent = next(self._messages)

    def _patients(self, name):
        while not self.is_last_patient:
            bed, start = f"{name}{len(self.readings)}", hours_now() - 30
            values = {start + quarter / 4: self._chance.randint(40, 110) for quarter in range(1, 24)}
            self.readings[bed] = {(hl7.iso(hours), value) for hours, value in values.items()}
            yield from (self._as_hl7 if self._over_mllp else self._as_events)(bed, start, values)

    def _as_hl7(self, bed, start, values):
        who = {"patient": f"MRN{bed}", "visit": f"VISIT{bed}", "bed": f"ICU^^{bed}"}
        yield hl7.adt("A01", start, **who)
        for hours, value in values.items():  # only the gateway's state says who lies in that bed
            yield hl7.monitor(hours, value, patient="", bed=who["bed"])
        yield hl7.adt("A03", start + 7, **who)

    def _as_events(self, bed, start, values):
        events = [{"time": hl7.iso(start), "code": "admit", "bed": bed}]
        events += [{"time": hl7.iso(hours), "code": "map", "value": value} for hours, value in values.items()]
        events += [{"time": hl7.iso(start + 7), "code": "discharge"}]
        for at in range(0, len(events), 5):
            yield json.dumps([event | {"stay_id": bed} for event in events[at : at + 5]]).encode()

    def send(self, server, stop):
        while self._unsent and not stop.wait(0.005):
            if (
                send_hl7(server, self._unsent) == "AA"
                if self._over_mllp
                else post_events(server, self._unsent)
            ):
                self.acknowledged, self._unsent = self.acknowledged + 1, next(self._messages, None)


@contextmanager
def _sending(senders, server):
    stop = threading.Event()
    threads = [threading.Thread(target=sender.send, args=(server, stop)) for sender in senders]
    for thread in threads:
        thread.start()
    try:
        yield threads
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def kill_drill(folder, kills, seed=0):
    """Returns how many messages were acknowledged, and a line for each that was lost or misplaced.

    Every fifth kill comes while the server starts, and every third life has a full disk for a while.
    """
    chance = random.Random(seed)
    senders = [_Sender(name, random.Random(f"{seed}{name}"), name != "C") for name in "ABC"]
    for life in range(kills):
        with forked(folder) as process:
            if life % 5 == 4:
                time.sleep(chance.uniform(0, 0.15))
                continue
            with _sending(senders, listening(process, folder)):
                time.sleep(chance.uniform(0, 0.4))
                if life % 3 == 1:
                    with full_disk(process):
                        time.sleep(0.15)
                    time.sleep(chance.uniform(0, 0.6))
                assert process.is_alive(), (folder / "log").read_text()
                process.kill()
    for sender in senders:
        sender.is_last_patient = True
    with forked(folder) as process:
        with _sending(senders, listening(process, folder)) as threads:
            until(lambda: not any(thread.is_alive() for thread in threads))
        with Store(folder / "data") as store:
            last = store.events.end()  # each sender ends with a discharge, which changes a row
            until(lambda: (store.position("scoring") or 0) >= last)
            sent = {bed: readings for sender in senders for bed, readings in sender.readings.items()}
            return sum(sender.acknowledged for sender in senders), _faults(store, sent, folder)


def _faults(store, sent, folder):
    faults, found = [], {}
    for records in store.events.of_stays(list(store.events.newest_times())):
        events = [json.loads(record.value) for record in records]
        beds = {event["bed"] for event in events if event["code"] == "admit"}
        if len(beds) != 1 or beds & found.keys():
            faults.append(f"a stay in the beds {beds} is not one patient's only stay")
        for bed in beds:
            found[bed] = {(event["time"], event["value"]) for event in events if event["code"] == "map"}
    faults += [
        f"bed {bed} has other readings than were sent"
        for bed in sent | found
        if sent.get(bed) != found.get(bed)
    ]
    rows = stored_json(store.risk)
    if (revisions := [row["revision"] for row in rows]) != sorted(revisions):
        faults.append("a row was published after one of a higher revision")
    return faults + LatestRows(rows).differences(scored(store.directory, folder))

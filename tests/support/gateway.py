"""A gateway in this process, on real sockets and a real state file, with a list in place of the broker."""

import asyncio
import json
import math
import subprocess
from contextlib import AsyncExitStack
from datetime import datetime
from pathlib import Path

import aiohttp
import hl7
import pandas as pd
import uvloop

from scorer.events.messages import decode
from scorer.gateway import mllp, web
from scorer.gateway.context import GatewayContext
from scorer.gateway.dispatch import now_ms
from scorer.gateway.sink import PendingBatch
from scorer.interop.store import GatewayState
from scorer.kafka.settings import BrokerError
from scorer.runtime import http
from scorer.vocabulary.codes import CodeMap
from tests.support.hospital_messages import START
from windows.engine import hourly_rows
from windows.plan import Plan


def hours_of(text):
    return round((datetime.fromisoformat(text) - START).total_seconds() / 3600, 4)


def standing(events):
    """What holds after corrections and retractions, by the rules for events."""
    latest = {}
    for event in sorted(events, key=lambda event: event.get("version", 0)):
        latest[event["stay_id"], event["code"], event["time"], event.get("id") or event.get("value")] = event
    for stay_id, code, time, name in list(latest):
        if name == "*":  # those without id, and what they hid
            minute = math.ceil(datetime.fromisoformat(time).timestamp() / 60)
            latest = {
                key: one
                for key, one in latest.items()
                if key[:2] != (stay_id, code)
                or math.ceil(datetime.fromisoformat(key[2]).timestamp() / 60) != minute
                or key[2] > time
                or (key[2] == time and "id" in one)
            }
    return sorted((one for one in latest.values() if not one.get("retract")), key=lambda one: one["time"])


def bytes_in(folder):
    """Of all its files. Another process reads them: closing a file would drop this one's SQLite locks."""
    return subprocess.run(
        ["cat", *filter(Path.is_file, folder.rglob("*"))], capture_output=True, check=True
    ).stdout


class Gateway:
    def __init__(self, state, icu=("*",), timezone=None, codes=None, identify=False, token=None):
        self.identify, self._token = identify, token
        self.messages, self.broker_is_down = [], False
        self._state, self._options = state, (CodeMap(codes, icu), timezone)
        self._icu, self._loop = icu, uvloop.new_event_loop()
        self.run = self._loop.run_until_complete
        self.run(self._start())

    async def apublish(self, stay_ids, messages, timeout):
        if self.broker_is_down:
            raise BrokerError("the broker is away")
        assert list(stay_ids) == [json.loads(message)["stay_id"] for message in messages]
        self.messages += messages

    async def _start(self):
        self._stack = stack = AsyncExitStack()
        self.store = GatewayState(self._state)
        stack.callback(self.store.close)
        self.context = GatewayContext(
            *self._options, self.store, PendingBatch(self.store, self), identify=self.identify
        )
        task = asyncio.create_task(self.context.dispatcher.run())
        stack.push_async_callback(asyncio.gather, task, return_exceptions=True)
        stack.callback(task.cancel)
        self.url = await stack.enter_async_context(
            http.listening(web.application(self.context, bool(self._token)), http.Listener(token=self._token))
        )
        self._session = await stack.enter_async_context(aiohttp.ClientSession())

    def restart(self, codes=None, meanwhile=lambda: None):
        self.run(self._stack.aclose())
        meanwhile()
        if codes:
            self._options = CodeMap(codes, self._icu), self._options[1]
        self.run(self._start())

    def meanwhile(self, function, *arguments):
        """Calls a function that blocks, while the gateway goes on."""
        return self.run(asyncio.to_thread(function, *arguments))

    def pass_time(self, ms):
        """What is due by then expires."""
        dispatcher = self.context.dispatcher
        self.run(dispatcher.perform(lambda: dispatcher.router.expire(now_ms() + ms) or []))

    def close(self):
        self.run(self._stack.aclose())
        self._loop.close()

    def answer(self, message):
        """The acknowledgement, as an independent parser reads it."""
        reply = self.run(
            mllp.answer(self.context, message if isinstance(message, bytes) else message.encode())
        )
        return reply and hl7.parse(reply.decode())

    def send(self, *messages):
        for message in messages:
            if isinstance(message, dict):
                status, reply = self.request("POST", "/fhir", json=message)
                assert status == 200, reply
            else:
                reply = self.answer(message)
                assert reply["MSA.F1"] == "AA", str(reply)

    def request(self, method, path, **options):
        async def ask():
            async with self._session.request(method, self.url + path, **options) as response:
                text, self.headers = await response.text(), response.headers
                return response.status, json.loads(text) if "json" in response.content_type else text

        return self.run(ask())

    def events(self, *codes):
        return [one for one in standing(map(json.loads, self.messages)) if not codes or one["code"] in codes]

    def values(self, code):
        return [(hours_of(one["time"]), one.get("value")) for one in self.events(code)]

    def stays(self, code=None):
        """By admission: each stay's span and outcome, or its values of a code."""
        found = []
        for admit in self.events("admit"):
            own = [one for one in self.events(code or "discharge") if one["stay_id"] == admit["stay_id"]]
            ends = [part for one in own for part in (hours_of(one["time"]), one.get("value"))]
            found.append([one.get("value") for one in own] if code else (hours_of(admit["time"]), *ends))
        return found

    def rows(self):
        """What the engine makes of the events, none of which it may reject."""
        events, rejects, _ = decode(self.messages, None)
        assert not rejects
        return pd.concat([pd.DataFrame(rows.columns) for rows in hourly_rows(events, Plan())]).set_index(
            "hour"
        )

    def skipped(self, reason):
        return (
            self.context.metrics.registry.get_sample_value("msofa_gateway_skipped_total", {"reason": reason})
            or 0
        )

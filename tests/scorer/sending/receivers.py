"""Receivers on loopback. They parse with other people's libraries."""

import asyncio
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from fhir.resources.R4B.bundle import Bundle
from hl7.mllp import start_hl7_server


@contextmanager
def hl7_receiver(tls=None):
    """python-hl7's server. `answer` gives an acknowledgement's code, a whole one, or None to hang up."""
    receiver = SimpleNamespace(tried=[], accepted=[], answer=lambda message: "AA", hangs_up=False)

    async def talk(reader, writer):
        with suppress(asyncio.IncompleteReadError, OSError):
            while True:
                receiver.tried.append(message := await reader.readmessage())
                if (answer := receiver.answer(message)) is None:
                    break
                receiver.accepted += [message] if answer == "AA" else []
                writer.writemessage(message.create_ack(answer) if isinstance(answer, str) else answer)
                await writer.drain()
                if receiver.hangs_up:
                    break
        writer.close()

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(start_hl7_server(talk, "127.0.0.1", 0, encoding="utf-8", ssl=tls))
    receiver.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield receiver
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        server.close()
        for task in asyncio.all_tasks(loop):
            task.cancel()
        loop.run_until_complete(asyncio.sleep(0))
        loop.close()


@contextmanager
def http_receiver(tls=None):
    """Takes FHIR transactions at /fhir, and any JSON elsewhere. `answer` may give a status and a body."""
    receiver = SimpleNamespace(tried=[], accepted=[], resources={}, answer=lambda body: None)

    def transact(body):
        assert Bundle.model_validate(body).type == "transaction"
        for entry in body["entry"]:
            if entry["request"]["method"] == "DELETE":
                receiver.resources.pop(entry["request"]["url"], None)
            else:
                resource = receiver.resources[entry["request"]["url"]] = entry["resource"]
                assert entry["request"]["url"] == f"{resource['resourceType']}/{resource['id']}"
        entries = [{"response": {"status": "200 OK"}} for _ in body["entry"]]
        return json.dumps({"resourceType": "Bundle", "type": "transaction-response", "entry": entries})

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            receiver.tried.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
            if not (answer := receiver.answer(body)):
                answer = 200, transact(body) if self.path == "/fhir" else ""
                receiver.accepted.append(body)
            self.send_response(answer[0])
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(answer[1].encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        receiver.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield receiver
        finally:
            server.shutdown()


def said(message):
    """The record number, the status and the first value."""
    return message["PID.F3.R1.C1"], message["OBR.F25"], message["OBX.F5"]

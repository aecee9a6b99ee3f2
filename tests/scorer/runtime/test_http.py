import base64
import random
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest
from aiohttp import web

from scorer.errors import UnusableInput
from scorer.runtime.http import Listener, listening_in_thread

TOKEN = "a token of some length"


@contextmanager
def server(token=None):
    async def answer(request):
        return web.Response(text="patient data")

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    with listening_in_thread(app, Listener(token=token)) as url:

        def status(path="/metrics", method="GET", **headers):
            with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
                connection.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
                return connection.getresponse().status

        yield url, status


def test_on_loopback_only_the_machines_own_pages_and_programs_are_answered():
    with server() as (url, status):
        assert status() == status(Origin=url) == status(Host="localhost:1") == status(Host="[::1]:1") == 200
        assert status(Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document") == 200  # a followed link
        assert status(Host="rebound.example") == status(Host="127.0.0.1.example") == 403
        assert status(Origin="http://foreign.example") == status(Origin="null") == 403
        assert status(method="POST", Origin="http://127.0.0.1:1") == 403
        assert status(Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="script") == 403


def test_a_token_guards_all_but_the_probes():
    basic = "Basic " + base64.b64encode(f"nurse:{TOKEN}".encode()).decode()
    chance = random.Random(1)
    with server(TOKEN) as (_, status):
        assert (
            status(Authorization=f"Bearer {TOKEN}", Host="icu.example") == status(Authorization=basic) == 200
        )
        assert status("/readyz") == status("/healthz") == 200
        assert status() == status("/readyz/") == status(Authorization=f"Bearer {TOKEN[:-1]}") == 401
        for _ in range(100):
            noise = "".join(chance.choices("ab=:/ é\xff", k=chance.randrange(30)))
            assert status(Authorization=chance.choice(["Basic ", "Bearer ", "x"]) + noise) == 401


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "icu.example"])
def test_beyond_loopback_a_token_is_required(host):
    with pytest.raises(UnusableInput, match="needs a token"):
        Listener(host)
    with pytest.raises(UnusableInput, match="at least 16"):
        Listener(host, token="short")


def test_a_busy_port_is_named():
    with server() as (url, _), pytest.raises(UnusableInput, match=r"cannot listen on .* already in use"):
        listening_in_thread(web.Application(), Listener(port=int(url.rpartition(":")[2]))).__enter__()

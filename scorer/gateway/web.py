"""The HTTP side: FHIR, the product's own events, the unmapped codes and the metrics."""

import time
from codecs import BOM_UTF8
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import TypeAdapter, ValidationError

from scorer.events.fields import MAX_MESSAGE_BYTES
from scorer.gateway.context import GatewayContext
from scorer.gateway.dispatch import FAULT, Unavailable, log_fault
from scorer.gateway.own_events import read_events
from scorer.interop.clock import Clock
from scorer.interop.fhir import resources
from scorer.interop.fhir.mapping import CARE, EntryResult, create, read_bundle, read_deletion, read_resource
from scorer.interop.fhir.references import DEFINITIONS, FhirContext
from scorer.interop.identity import IDENTITIES, read_identities
from scorer.interop.messages import Findings, Unreadable
from scorer.runtime.http import probes
from scorer.store.store import now_ms

_FHIR_JSON = "application/fhir+json"
_STAY_IDS = TypeAdapter(list[str])
_TYPE = "{type:[A-Z][A-Za-z]+}"


def _issue(severity: str, code: str, text: str) -> dict[str, Any]:
    return {"severity": severity, "code": code, "diagnostics": text}


def _outcome(*issues: dict[str, Any]) -> dict[str, Any]:
    return {"resourceType": "OperationOutcome", "issue": issues}


def _json(content: object, status: int = 200, kind: str = _FHIR_JSON) -> web.Response:
    return web.Response(body=orjson.dumps(content), status=status, content_type=kind)


def _acceptance(findings: Findings, kind: str = "", reasons: Sequence[str] = ()) -> dict[str, Any]:
    """A warning for each part of a resource of this `kind` that was left out, and for each other reason."""
    warnings = []
    for (name, at), reason, detail in findings.omissions:
        issue = _issue("warning", "processing", f"left out: {reason}")
        issue["expression"] = [f"{kind}.{name}[{at}]" if name else kind]
        warnings.append(issue | {"details": {"text": detail}} if detail else issue)
    others = {*findings.skipped, *reasons} - {one.reason for one in findings.omissions}
    warnings += [_issue("warning", "processing", f"left out: {reason}") for reason in sorted(others)]
    return _outcome(_issue("information", "informational", "accepted"), *warnings)


def _entry_response(result: EntryResult) -> dict[str, Any]:
    read, location, kind = result
    if isinstance(read, Unreadable):
        return {"status": "400 Bad Request", "outcome": _outcome(_issue("error", "invalid", str(read)))}
    response = {"status": "201 Created", "location": quote(location)} if location else {"status": "200 OK"}
    return response | {"outcome": _acceptance(read, kind)} if read.skipped or read.omissions else response


def _bundle_response(kind: str, each: Sequence[EntryResult], of_the_whole: set[str]) -> dict[str, Any]:
    responses = [_entry_response(result) for result in each]
    if responses and of_the_whole:  # an R4 Bundle has no outcome of its own
        warnings = [
            _issue("warning", "processing", f"left out of this Bundle: {why}") for why in sorted(of_the_whole)
        ]
        responses[0]["outcome"] = _outcome(*responses[0].get("outcome", {}).get("issue", ()), *warnings)
    entries = {"entry": [{"response": response} for response in responses]} if each else {}
    return {"resourceType": "Bundle", "type": f"{kind}-response", **entries}


def _resource(request: web.Request, body: bytes) -> Any:
    try:
        resource = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        if "ndjson" not in request.content_type:
            raise Unreadable(f"the body is not JSON: {error}") from None
        lines = [line for line in body.splitlines() if line.strip()]
        try:
            entries = [{"resource": orjson.loads(line)} for line in lines]
        except orjson.JSONDecodeError:
            raise Unreadable("a line of the body is not JSON") from None
        return {"resourceType": "Bundle", "type": "batch", "entry": entries}
    if request.match_info.get("type") not in (None, resources.type_of(resource)):
        raise Unreadable("the resourceType is not the one in the URL")
    if name := request.match_info.get("id"):
        resource["id"] = name
    return resource


class _Handlers:
    def __init__(self, context: GatewayContext) -> None:
        self._context = context

    @web.middleware
    async def refusals(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if (request.content_length or 0) > MAX_MESSAGE_BYTES:
                raise web.HTTPRequestEntityTooLarge(MAX_MESSAGE_BYTES, 0)
            return await handler(request)
        except Unreadable as problem:
            status, code, cause = 400, "invalid", str(problem)
        except web.HTTPRequestEntityTooLarge:
            status, code, cause = 413, "too-long", "the message is over the limit of 1 MB"
        except (web.RequestPayloadError, ConnectionError):
            status, code, cause = 400, "structure", "the body is cut short, or not in its stated encoding"
        except web.HTTPException:
            raise
        except Unavailable as failure:
            response = _json(_outcome(_issue("error", "transient", str(failure))), 503)
            response.headers["Retry-After"] = "5"
            return response
        except Exception as error:
            log_fault(error)
            return _json(_outcome(_issue("error", "exception", FAULT)), 500)
        self._context.refuse("events" if request.path == "/events" else "fhir", cause)
        return _json(_outcome(_issue("error", code, cause)), status)

    async def fhir(self, request: web.Request) -> web.Response:
        context, arrived = self._context, time.monotonic()
        body = (await request.read()).removeprefix(BOM_UTF8)
        resource = _resource(request, body)
        definitions = context.dispatcher.router.definitions
        fhir_context = FhirContext(
            context.codes, Clock(context.zone, now_ms()), definitions, context.identify
        )
        checked = resources.validate(resource)
        content = request.path.encode() + body
        if resource["resourceType"] == "Bundle":
            findings, each = read_bundle(fhir_context, checked)
            kind = "transaction" if checked.get("type") == "transaction" else "batch"
            for at, (read, _, _) in enumerate(each):
                if isinstance(read, Unreadable) and kind == "transaction":
                    raise Unreadable(f"Bundle.entry.{at}: {read}")
            left_out = await context.accept("fhir", arrived, content, findings)
            return _json(_bundle_response(kind, each, set(left_out) - set(findings.skipped)))
        put = request.method == "PUT"  # never a resend: it may restore an earlier state
        location = create(checked, body) if not put and "type" in request.match_info else None
        findings = read_resource(fhir_context, checked, put)
        left_out = await context.accept("fhir", arrived, None if put else content, findings)
        response = _json(_acceptance(findings, resource["resourceType"], left_out), 201 if location else 200)
        if location:  # relative to the host, since behind a proxy the gateway does not know its own address
            response.headers["Location"] = f"{request.path.rpartition('/')[0]}/{quote(location)}"
        return response

    async def delete(self, request: web.Request) -> web.Response:
        findings = read_deletion(request.path if "id" in request.match_info else request.raw_path)
        left_out = await self._context.accept("fhir", time.monotonic(), None, findings)
        return _json(_acceptance(findings, reasons=left_out))

    async def capabilities(self, request: web.Request) -> web.Response:
        """FHIR clients ask for this before they send anything."""
        interactions = {kind: ["create", "update", "delete"] for kind in (*CARE, "Encounter")}
        interactions |= {
            kind: ["create", "update"] for kind in ("Patient", "MedicationRequest", *DEFINITIONS)
        }
        served = [
            {"type": kind, "interaction": [{"code": code} for code in codes]}
            | ({"conditionalDelete": "multiple" if kind in CARE else "single"} if "delete" in codes else {})
            for kind, codes in interactions.items()
        ]
        bundles = [{"code": "batch"}, {"code": "transaction"}]
        statement = {
            "resourceType": "CapabilityStatement",
            "status": "active",
            "date": time.strftime("%Y-%m-%d"),
            "kind": "instance",
            "implementation": {"description": "msofa gateway"},
            "fhirVersion": "4.0.1",
            "format": ["json"],
            "rest": [{"mode": "server", "resource": served, "interaction": bundles}],
        }
        return _json(statement)

    async def events(self, request: web.Request) -> web.Response:
        arrived, body = time.monotonic(), (await request.read()).removeprefix(BOM_UTF8)
        outgoing, refusals, rejected = read_events(body, self._context.timezone, self._context.codes.words)
        findings = Findings(skipped=[one["reason"] for one in rejected])
        await self._context.accept("events", arrived, None, findings, outgoing + refusals)
        return _json({"accepted": len(outgoing), "rejected": rejected}, kind="application/json")

    async def unmapped(self, request: web.Request) -> web.Response:
        return _json(self._context.dispatcher.router.unknowns.entries(), kind="application/json")

    async def identities(self, request: web.Request) -> web.Response:
        try:
            stay_ids = _STAY_IDS.validate_json(await request.read())
        except ValidationError:
            raise web.HTTPBadRequest(text="the body must be a JSON array of stay ids\n") from None
        found = read_identities(self._context.store.connection, stay_ids)
        return web.Response(body=IDENTITIES.dump_json(found), content_type="application/json")

    async def metrics(self, request: web.Request) -> web.Response:
        body = generate_latest(self._context.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})


def application(context: GatewayContext, has_token: bool = False) -> web.Application:
    handlers = _Handlers(context)
    app = web.Application(client_max_size=MAX_MESSAGE_BYTES, middlewares=[handlers.refusals])
    app.router.add_post("/fhir", handlers.fhir)
    for base in ("/fhir", ""):
        app.router.add_post(f"{base}/", handlers.fhir)
        app.router.add_post(f"{base}/{_TYPE}", handlers.fhir)
        app.router.add_put(f"{base}/{_TYPE}/{{id}}", handlers.fhir)
        app.router.add_put(f"{base}/{_TYPE}", handlers.fhir)  # a conditional update
        app.router.add_delete(f"{base}/{_TYPE}/{{id}}", handlers.delete)
        app.router.add_delete(f"{base}/{_TYPE}", handlers.delete)  # a conditional delete
        app.router.add_get(f"{base}/metadata", handlers.capabilities)
    app.router.add_post("/events", handlers.events)
    if has_token:  # without one, every user of the machine could read the names
        app.router.add_post("/identities", handlers.identities)
    app.router.add_get("/unmapped", handlers.unmapped)
    app.router.add_get("/metrics", handlers.metrics)
    app.add_routes(probes(lambda: list(filter(None, [context.dispatcher.failure]))))
    return app

"""What all records of care share, and a Procedure as a reading."""

from scorer.interop import values
from scorer.interop.fhir import resources
from scorer.interop.fhir.references import FhirContext, codings_of
from scorer.interop.messages import SETTINGS, Findings, Part, Reading, Status
from scorer.vocabulary.codes import IGNORE
from windows.catalogue import CATALOGUE
from windows.intake import beyond

_STATUSES = {
    **dict.fromkeys(("registered", "preliminary", "preparation"), Status.PRELIMINARY),
    **dict.fromkeys(("amended", "corrected"), Status.CORRECTED),
    **dict.fromkeys(("cancelled", "entered-in-error", "not-done"), Status.WITHDRAWN),
}
OVER = ("completed", "stopped", "on-hold")
WHOLE: Part = ("", 0)


def status_of(resource: resources.Care) -> Status:
    return _STATUSES.get(resource["status"], Status.FINAL)


def units_of(quantity: resources.Quantity) -> list[str]:
    return [quantity.get("code", ""), quantity.get("unit", "")]


def number_of(quantity: resources.Quantity) -> float | None:
    """With a comparator, the number is just beyond its bound."""
    number, bound = quantity.get("value"), quantity.get("comparator")
    return values.usable(beyond(bound, number) if bound and number is not None else number)


def span_of(
    context: FhirContext, resource: resources.Care, instant: str, period: resources.Period
) -> tuple[int | None, int | None]:
    start = context.clock.first(instant, period.get("start", ""))
    end = context.clock.first(period.get("end", ""))
    if end is None and period and resource["status"] in OVER:
        end = context.issued(resource) or context.clock.now  # it has ended, but nobody said when
    return start, end if start is None or end is None else max(start, end)


def read_procedure(context: FhirContext, procedure: resources.Procedure, findings: Findings) -> list[Reading]:
    codings = codings_of(procedure.get("code")) + codings_of(procedure.get("category"))
    meaning = context.codes.meaning(codings)
    if meaning is None:
        values.note_unmapped(context.codes, codings, findings, WHOLE)
    if meaning is None or meaning.code == IGNORE or procedure["status"] == "preparation":
        return []
    code, period = meaning.code, procedure.get("performedPeriod", {})
    start, end = span_of(context, procedure, procedure.get("performedDateTime", ""), period)
    reading = Reading(code, start, status=status_of(procedure), item=meaning.name)
    value = meaning.value or ("on" if "on" in CATALOGUE[code].words else None)
    if reading.status is Status.WITHDRAWN:
        return [reading]
    if start is None:
        findings.leave_out(WHOLE, "no_time")
    elif CATALOGUE[code].kind == "marker":
        return [reading]
    elif code in SETTINGS and value:
        if values.is_stop(value):
            end = None
        elif end is None and procedure["status"] in OVER:  # it is over, but has no stated end
            end = start + values.SHORTEST_INFUSION_MS
        return [reading._replace(value=value, until=end)]
    return []

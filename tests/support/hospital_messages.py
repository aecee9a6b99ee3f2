"""Synthetic HL7 messages and FHIR resources. Times are hours after START."""

from datetime import UTC, datetime, timedelta
from itertools import count

START = datetime(2027, 1, 1, tzinfo=UTC)
CREATININE, MAP, URINE = "2160-0^Creatinine^LN", "150035^MDC_PRESS_BLD_ART_MEAN^MDC", "9187-6^Urine^LN"
MRN, VISIT = "MRN70707", "VIS80808"
_control_ids = count()


def stamp(hours):
    return "" if hours is None else (START + timedelta(hours=hours)).strftime("%Y%m%d%H%M%S+0000")


def iso(hours):
    return (START + timedelta(hours=hours)).strftime("%Y-%m-%dT%H:%M:%SZ")


def segment(name, **fields):
    """`segment("OBX", f5=1.2)`"""
    given = {int(key[1:]): str(value) for key, value in fields.items()}
    return "|".join([name, *(given.get(at, "") for at in range(1, max(given) + 1))])


def message(kind, hours, *segments, tail=""):
    header = f"MSH|^~\\&|HIS|HOSP|MSOFA|ICU|{stamp(hours)}||{kind}|C{next(_control_ids)}|P|2.5.1{tail}"
    return "\r".join([header, *segments]) + "\r"


def pid(patient=MRN, **fields):
    identifier = patient if "^" in patient or not patient else f"{patient}^^^HOSP^MR"
    return segment("PID", **{"f3": identifier, "f5": "Quixote^Alonso", "f7": "19610615", "f8": "M"} | fields)


def adt(trigger, hours, bed="ICU^1^A", patient=MRN, visit=VISIT, of_patient=None, more=(), **of_visit):
    event = segment("EVN", f1=trigger, f2=stamp(hours), f6=stamp(hours))
    pv1 = segment("PV1", f2="I", f3=bed, f19=visit, **of_visit)
    return message(f"ADT^{trigger}", hours, event, pid(patient, **(of_patient or {})), *more, pv1)


def obx(code, value, unit="", status="F", at=None, **fields):
    return segment(
        "OBX", **{"f2": "NM", "f3": code, "f5": value, "f6": unit, "f11": status, "f14": stamp(at)} | fields
    )


def oru(hours, *observations, patient=MRN, bed="", visit="", order="", sent=None, kind="ORU^R01", **of_order):
    request = segment("OBR", **{"f3": order, "f4": "P1^Panel^L", "f7": stamp(hours)} | of_order)
    where = segment("PV1", f3=bed, f19=visit)
    return message(kind, hours if sent is None else sent, pid(patient), where, request, *observations)


def creatinine(hours, value, status="F", **options):
    return oru(hours, obx(CREATININE, value, "mg/dL", status), **options)


def monitor(hours, value, **options):
    return oru(hours, obx(MAP, value, "266016^MDC_DIM_MMHG^MDC", "R"), **options)


def rxa(hours, drug, amount, unit, route="IV", order="RX1", **fields):
    given = segment("RXA", **{"f3": stamp(hours), "f5": drug, "f6": amount, "f7": unit} | fields)
    return message("RAS^O17", hours, pid(), segment("ORC", f1="RE", f2=order), given, f"RXR|{route}")


def pump(hours, drug, dose, serial="P1", status="infusing", unit="265619^MDC_DIM_MICRO_G_PER_KG_PER_MIN^MDC"):
    items = [
        obx("70049^MDC_DEV_PUMP_INFUS_LVP_MDS^MDC", "", status="X", f4="1.0.0.0", f18=serial),
        obx("184519^MDC_PUMP_INFUSING_STATUS^MDC", f"^pump-status-{status}", "", "R", f4="1.1.1.1"),
    ]
    if drug:
        items.append(obx("184514^MDC_DRUG_NAME_LABEL^MDC", drug, "", "R", f4="1.1.2.1"))
    if dose is not None:
        items.append(obx("157924^MDC_RATE_DOSE^MDC", dose, unit, "R", f4="1.1.2.2"))
    return oru(hours, *items)


def concept(code, system="http://loinc.org", display=None):
    return {"coding": [{"system": system, "code": code} | ({"display": display} if display else {})]}


def period(start, end=None):
    return {"start": iso(start)} | ({} if end is None else {"end": iso(end)})


def resource(kind, name, status, **fields):
    named = {"id": name} if name else {}
    return {
        "resourceType": kind,
        **named,
        "status": status,
        "subject": {"reference": "Patient/pat-606"},
    } | fields


def encounter(start, end=None, *places, name="enc-505", **fields):
    """A place is a ward's name, its start and maybe its end."""
    locations = [
        {"location": {"display": ward}} | ({"period": period(*times)} if times else {})
        for ward, *times in places
    ]
    status = "in-progress" if end is None else "finished"
    return resource("Encounter", name, status, period=period(start, end), location=locations) | fields


def observation(hours, value, code="2160-0", unit="mg/dL", name="obs-1", status="final", **fields):
    measured = {"valueQuantity": {"value": value, "code": unit}}
    return (
        resource("Observation", name, status, code=concept(code), effectiveDateTime=iso(hours), **measured)
        | fields
    )


def infusion(start, end, rate, name="med-1", drug="7512", **fields):
    status = "in-progress" if end is None else "completed"
    return resource("MedicationAdministration", name, status, effectivePeriod=period(start, end)) | {
        "medicationCodeableConcept": concept(drug, "http://www.nlm.nih.gov/research/umls/rxnorm"),
        "dosage": {"rateQuantity": {"value": rate, "code": "ug/kg/min"}},
        **fields,
    }


def bundle(*resources, kind="batch"):
    return {"resourceType": "Bundle", "type": kind, "entry": [{"resource": one} for one in resources]}

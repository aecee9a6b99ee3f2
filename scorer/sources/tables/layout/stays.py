"""The columns that hold a stay's times, ward and outcome, and the facts of its patient."""

from scorer.sources.tables.facts import flag_in
from scorer.sources.tables.layout.columns import ASK, Layout, give_time, looks_imperial, saying
from scorer.vocabulary.headers import cell_says, fact_meaning, header_says, is_icu
from scorer.vocabulary.table_map import IDS


def give_facts(layout: Layout, times: dict[str, list[str]]) -> None:
    words = layout.meanings.words
    for key in ("birth", "death"):
        give_time(
            layout,
            key,
            [one for one in saying(times, key) if layout.sample.kind(times[one][0]) != "number"],
            times,
        )
    give_time(layout, "hospital_discharge", saying(saying(times, "hospital"), "discharge", "end"), times)
    for name in layout.free("number", "text"):
        if (fact := fact_meaning(words, name)) and fact.code not in layout.keys:
            layout.keys[fact.code] = [name]
            if fact.unit:
                layout.units[name] = fact.unit
            elif looks_imperial(fact.code, layout.sample.numbers(name)):
                layout.units[name] = ASK
                layout.doubts.append(f"{name} does not seem to be metric: give its unit under `units`")
    for name in sorted(layout.free("number", "text"), key=lambda name: "hospital" not in header_says(name)):
        says = header_says(name)
        place = "icu" if says & {"icu", "unit"} else "hospital"
        if "death" in says and layout.share(name, lambda text: flag_in(text) is not None) == 1:
            if says & {"icu", "unit", "hospital"}:
                layout.keys.setdefault(f"{place}_death", [name])
            else:
                layout.doubts.append(f"{name} does not say where: name it as `icu_death` or `hospital_death`")
        elif says & {"outcome", "discharge", "death"} and layout.share(
            name, lambda text: words.answer("discharge", text)
        ):
            layout.keys.setdefault(f"{place}_outcome", [name])


def stay_evidence(layout: Layout, times: dict[str, list[str]]) -> tuple[int, ...] | None:
    """How surely this is the table of ICU stays. None if it cannot be."""
    starts = saying(
        times, "admit", *(() if "time" in layout.keys else ("start",)), but=("hospital", "length")
    )
    wards = layout.best(layout.free("text"), is_icu)
    if not starts and not (wards and times and "time" not in layout.keys):
        return None
    named = bool(saying(starts, "icu") or "icu" in header_says(layout.name))
    return "time" not in layout.keys, named + bool(wards), "stay" in layout.keys, bool(starts)


def give_stays(layout: Layout, times: dict[str, list[str]]) -> list[str]:
    """Returns the wards that are ICUs, if the table may have others too."""
    of_icu = saying(times, "icu")
    ordered = sorted(
        saying(times, "admit", "start", "discharge", "end", "length", but=("hospital",)),
        key=lambda one: (one not in of_icu, "formal" in header_says(one)),
    )
    unnamed = [name for name in times if name not in saying(times, "discharge", "end", "length", "hospital")]
    give_time(layout, "admit", saying(ordered, "admit", "start", but=("length",)) or unnamed, times)
    ordered = [name for name in ordered if name in times]
    give_time(layout, "discharge", saying(ordered, "discharge", "end") or saying(ordered, "length"), times)
    if others := saying(ordered, "admit", "start", but=("length", "formal")):
        layout.doubts.append(f"`admit` could also be {others[0]}")
    if "hospital_discharge" not in layout.keys:
        give_time(
            layout, "hospital_discharge", saying(saying(times, "formal"), "discharge", but=("icu",)), times
        )
    for name in layout.keys.get("hospital_outcome", ()):
        if "hospital" not in header_says(name) and "hospital_discharge" not in layout.keys:
            layout.doubts.append(f"{name} is taken for the hospital's outcome, and not for the ICU's")
    texts = layout.free("text")
    named = saying(texts, "ward", but=("outcome", "discharge", "admit", "start"))
    ward = layout.give("ward", layout.best(named, is_icu) or layout.best(texts, is_icu, 0.1) or named)
    wards = list(layout.sample.cells(ward)) if ward else []
    icus, is_named = sorted(filter(is_icu, wards)), "icu" in header_says(layout.name)
    if of_icu or (is_named and (not icus or "stay" in layout.keys)) or len(wards) == len(icus) == 1:
        return []
    if not icus and len(wards) < 2:
        layout.doubts.append("each row is taken for a stay in an ICU")
        return []
    if others := sorted({*wards} - {*icus}):
        layout.doubts.append(f"add any ICU among these wards to icu_locations: {', '.join(others[:40])}")
    return icus or [ASK]


def leaving_rows(layout: Layout) -> Layout | None:
    """In a log of moves, the rows that say that the patient left."""
    for name in layout.free("text") if "discharge" not in layout.keys else ():
        if leaves := [text for text in layout.sample.cells(name) if "leaves" in cell_says(text)]:
            layout.tests["unless"] = {name: leaves}
            keys = {key: layout.keys[key] for key in IDS if key in layout.keys} | {
                "discharge": layout.keys["admit"]
            }
            tests = {"where": {name: leaves}}
            return Layout(
                layout.sample, layout.meanings, keys, layout.units, tests, name=f"{layout.name}_out"
            )
    return None

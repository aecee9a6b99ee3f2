"""Which column of an export holds what, judged by the headers and the cells, and how the tables join."""

import re
from collections.abc import Sequence

from scorer.io.tables.header import name_key
from scorer.sources.tables.files import stem
from scorer.sources.tables.layout.columns import Layout, give_time, saying, times_of
from scorer.sources.tables.layout.readings import give_readings, wide_beside
from scorer.sources.tables.layout.stays import give_facts, give_stays, leaving_rows, stay_evidence
from scorer.sources.tables.meanings import Meanings
from scorer.sources.tables.samples import TableSample
from scorer.vocabulary.headers import header_says, id_named
from scorer.vocabulary.table_map import FILE, FOLDER, IDS, STAY_KEYS

_NUMBER_IN_NAME = "file_number"


def _give_ids(layout: Layout) -> None:
    for name in layout.free("number", "text"):
        if (key := id_named(name)) in IDS and key:
            layout.keys.setdefault(key, [name])


def _values(layout: Layout, name: str) -> set[str]:
    if name == _NUMBER_IN_NAME:
        return {re.sub(r"\D", "", stem(file)).lstrip("0") for file in layout.sample.files}
    if name in (FILE, FOLDER):
        return {stem(file) if name == FILE else f"/{file}".split("/")[-2] for file in layout.sample.files}
    return {text.lstrip("0") for text in layout.sample.cells(name)}


def _link(layouts: list[Layout], first: Layout) -> None:
    """Give an id to each table that shares none with the first, where its cells or its headers show one."""

    def unnamed(layout: Layout) -> list[str]:
        others = {name_key(name) for other in layouts if other is not layout for name in other.sample.names}
        free = layout.free("number", "text")
        shared = [name for name in free[:2] if name_key(name) in others and not header_says(name) - {"label"}]
        made = [name for name in (FILE, FOLDER, _NUMBER_IN_NAME) if layout.keys.get("label") != [name]]
        found = [*(name for name in free if id_named(name)), *shared, *made]
        return [name for name in found if name not in made or len(_values(layout, name)) > 1]

    lacking = [key for key in IDS if key not in first.keys and any(key in other.keys for other in layouts)]
    if not first.keys.keys() & {*IDS}:
        first.give(next(iter(lacking), "stay"), unnamed(first))
    elif lacking:
        first.give(lacking[0], [name for name in first.free("number", "text") if id_named(name) == "id"])
    ids = {key: _values(first, first.keys[key][0]) for key in IDS if key in first.keys}
    reached = {key for one in layouts if "time" not in one.keys and one.keys.keys() & ids for key in one.keys}
    for layout in layouts:
        if not ids or layout.keys.keys() & {*IDS} & {*ids, *reached}:
            continue
        columns = [*(layout.keys.pop(key)[0] for key in IDS if key in layout.keys), *unnamed(layout)]
        shares = {
            (key, name): len(ids[key] & _values(layout, name)) for name in columns for key in reversed(ids)
        }
        if shares and shares[best := max(shares, key=shares.__getitem__)]:
            layout.keys = {best[0]: [best[1]]} | layout.keys
            layout.split = {FILE: f"(?P<{best[1]}>[0-9]+)"} if best[1] == _NUMBER_IN_NAME else {}
            if name_key(best[1]) != name_key(first.keys[best[0]][0]):
                layout.doubts.append(f"{best[1]} is taken for the {first.keys[best[0]][0]} of {first.name}")


def layouts_of(samples: Sequence[TableSample], meanings: Meanings) -> tuple[list[Layout], list[str]]:
    """Each table's layout, the table of stays first; and the wards that are ICUs."""
    layouts, icus = [Layout(sample, meanings) for sample in samples], list[str]()
    times: dict[str, dict[str, list[str]]] = {}
    for layout in layouts:
        _give_ids(layout)
        times[layout.name] = own = times_of(layout)
        if not give_readings(layout, own):
            layout.keys = {key: names for key, names in layout.keys.items() if key in IDS}
            layout.wide.clear()
        if "time" not in layout.keys or layout.wide:
            give_facts(layout, own)
    evidence = {one.name: found for one in layouts if (found := stay_evidence(one, times[one.name]))}
    layouts.sort(
        key=lambda one: (evidence.get(one.name, ()), len(one.keys.keys() & {*STAY_KEYS})), reverse=True
    )
    first = layouts[0]
    if evidence:
        icus = give_stays(first, times[first.name])
    for layout in layouts[bool(evidence) :]:
        if "time" not in layout.keys and "hospital_discharge" not in layout.keys:
            key = "hospital_discharge" if evidence else "discharge"
            give_time(
                layout,
                key,
                saying(times[layout.name], "discharge", but=("icu",) * bool(evidence)),
                times[layout.name],
            )
    _link(layouts, first)
    leaving = leaving_rows(first) if "admit" in first.keys and "time" not in first.keys else None
    beside = filter(None, (wide_beside(layout) for layout in layouts))
    return [first, *([leaving] if leaving else []), *layouts[1:], *beside], icus

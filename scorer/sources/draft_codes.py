"""Drafts a site's file from the list of what an HL7 or FHIR archive has that the vocabulary does not know."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from scorer.interop.unknowns import FREE_TEXT, Unknown
from scorer.sources.tables.draft import LISTED, Draft, comment, toml, toml_key
from scorer.vocabulary.codes import likely_meaning
from scorer.vocabulary.headers import is_icu
from scorer.vocabulary.words import Words


def _sure_key(words: Words, entries: Sequence[Unknown]) -> str | None:
    """What one code means, if all its labels agree and all its units fit."""
    keys = set()
    for entry in entries:
        if not (found := likely_meaning(words, entry.system, entry.label or entry.code, entry.unit)):
            return None
        keys.add(f"{found.code} {'arterial' if found.arterial else found.value}".strip())
    return keys.pop() if len(keys) == 1 else None


def _code_lines(words: Words, counts: Counter[Unknown]) -> list[str]:
    by_code: dict[str, dict[str, list[Unknown]]] = {}
    for entry, _ in counts.most_common():
        if entry.kind == "code":
            by_code.setdefault(entry.system or "any", {}).setdefault(entry.code, []).append(entry)
    lines = []
    for system, codes in by_code.items():
        sure: dict[str, list[str]] = {}
        rest: list[str] = []
        for code, entries in codes.items():
            if key := _sure_key(words, entries):
                sure.setdefault(key, []).append(code)
            elif len(rest) < LISTED or entries[0].rank == 1:
                rest.append(comment(f'"" = {toml([code])}  # {_about(entries[0], counts)}'))
        lines += ["", f"[codes.{toml_key(system)}]"]
        for key, own in sure.items():
            labels = dict.fromkeys(codes[code][0].label for code in own)
            lines.append(f"{toml_key(key)} = {toml(own)}  {comment('; '.join(labels))}".removesuffix("  # "))
        lines += rest
    return lines


def _about(entry: Unknown, counts: Counter[Unknown]) -> str:
    unit = entry.unit if entry.kind != "unit" else entry.system
    return ", ".join(filter(None, [entry.label, unit, f"{counts[entry]:,} ×"]))


def _section(entry: Unknown) -> str:
    return {"drug": "drugs", "unit": "units"}.get(entry.kind) or f"answers.{entry.system.rpartition(' ')[2]}"


def draft_codes(
    name: str, listed: Sequence[dict[str, Any]], wards: Counter[str], icus: Sequence[str], words: Words
) -> Draft:
    """`listed` are the entries of an `UnknownList`, and `icus` the wards that the user named."""
    counts = Counter({Unknown(*map(one.__getitem__, Unknown._fields)): one["count"] for one in listed})
    counts = Counter({entry: count for entry, count in counts.items() if entry.code != FREE_TEXT})
    icus, notes = list(icus) or sorted(filter(is_icu, wards)), []
    lines = [
        comment(
            f"The codes of {name}, drafted by `msofa map`. Give it as --items, or to a gateway as --codes."
        ),
        "",
    ]
    lines.append(f"icu_locations = {toml(icus)}")
    if others := [ward for ward, _ in wards.most_common(200) if ward not in icus]:
        notes.append(f"add any ICU among these wards to icu_locations: {', '.join(others)}")
        lines.append(comment(notes[-1]))
    lists = {
        "disposition": "death_dispositions or alive_dispositions",
        "sender": "production_senders, if it is real",
    }
    sections: dict[str, list[str]] = {}
    for entry, _ in counts.most_common():
        if entry.kind in lists:
            lines.append(comment(f"add {toml(entry.code)} ({_about(entry, counts)}) to {lists[entry.kind]}"))
        elif entry.kind in ("drug", "answer", "unit"):
            own, said = sections.setdefault(_section(entry), []), entry.label or entry.code
            line = f'{toml(entry.code)} = ""' if entry.kind == "unit" else f'"" = {toml([said])}'
            if len(own) < LISTED or entry.rank == 1:
                own.append(comment(f"{line}  # {_about(entry._replace(label=''), counts)}"))
    lines += ["", comment("To use a line that is commented out, remove its # and fill in its meaning.")]
    lines += _code_lines(words, counts)
    for section, own in sections.items():
        lines += ["", comment(f"[{section}]"), *own]
    return Draft("\n".join([*lines, ""]), notes)

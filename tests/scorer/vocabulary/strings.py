"""Reads the real strings of `strings.csv`. Run as a module, it prints how many are read rightly."""

import csv
from collections import Counter
from pathlib import Path

from scorer.vocabulary.codes import IGNORE, CodeMap, Coding
from windows.units import conversion

with Path(__file__).with_name("strings.csv").open(encoding="utf-8", newline="") as file:
    STRINGS = list(csv.DictReader(file))


def _name(meaning):
    return meaning.code if meaning and meaning.code != IGNORE else ""


def read(codes, kind, text):
    """What the vocabulary makes of a string, in the terms of the table's `meaning`."""
    words, (kind, _, of) = codes.words, kind.partition(" ")
    if kind == "drug":
        return _name(words.drug(text))
    if kind == "label":
        return _name(words.label(text))
    if kind == "route":
        return words.route(text) or "systemic"  # a drug counts unless its route is known to be local
    if kind == "action":
        return "stopped" if words.is_stop(text) else ""
    if kind == "code":
        meaning = codes.meaning([Coding(of, text)])
        return f"ventilation {meaning.value}" if _name(meaning) == "ventilation" else _name(meaning)
    if kind == "unit":
        how = conversion(of, text)
        return "" if how is None else "F" if how.offset else f"{how.factor:g}"
    value = words.value(kind, [text])
    return f"{value:g}" if isinstance(value, float) else "invasive" if value == "tube" else value or ""


def misread(read=read):
    codes = CodeMap()
    found = [row | {"read": read(codes, row["kind"], row["text"])} for row in STRINGS]
    return [row for row in found if row["read"] != row["meaning"]]


if __name__ == "__main__":
    wrong = misread()
    for row in wrong:
        print("{kind} {text!r} means {meaning!r}, and is read as {read!r}".format(**row))
    for column in ("kind", "source"):
        errors = Counter(row[column].split()[0] for row in wrong)
        for name, count in Counter(row[column].split()[0] for row in STRINGS).items():
            print(f"{name}: {count - errors[name]} of {count}")
    print(f"all: {len(STRINGS) - len(wrong)} of {len(STRINGS)}")

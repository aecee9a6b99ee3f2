"""One synthetic patient at a time, written as values."""

from tests.windows.building import event, file_rows
from tests.windows.scores.crowding import reading
from windows.catalogue import CATALOGUE
from windows.plan import Plan
from windows.rules import Rules


def charted(hours=0.5, **values):
    """Facts and settings at admission, readings at `hours`. A list is several events."""
    return [
        reading(hours if CATALOGUE[code].kind == "measurement" else 0, code, each)
        for code, value in values.items()
        for each in (value if isinstance(value, list) else [value])
    ]


def stay_rows(name, *events, until=24, admitted=0, rules="standard", tables=()):
    """By hour, a score's columns without its name; the score itself is `value`."""
    plan = Plan(Rules.parse(rules), scores=(name,), site_tables=tables)
    rows = file_rows([event(admitted, "admit"), event(until, "tick"), *events], plan)
    return {
        hour: {
            column[len(name) + 1 :] or "value": row[column] for column in row if column.split("_")[0] == name
        }
        for (_, hour), row in rows.items()
    }


def scored(name, *events, rules="standard", **values):
    """The score at hour 24 of a patient with these values."""
    return stay_rows(name, *charted(**values), *events, rules=rules)[24]

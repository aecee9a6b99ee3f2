"""One row for each stay of a source: the work of `msofa stays`."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from coefficients.model.model import Model
from scorer.rows.scoring import with_risk
from scorer.runtime.prefetch import prefetch
from scorer.sources.source import Source
from windows.engine import stay_chunks
from windows.events import Events
from windows.plan import Plan
from windows.stay_rows import FURTHER_CODES, stay_rows


def codes_for_stays(plan: Plan) -> frozenset[str]:
    """The codes to read the source with."""
    return plan.codes | FURTHER_CODES


def stay_tables(source: Source, plan: Plan, model: Model) -> Iterator[pa.Table]:
    """The rows in several tables of one schema."""
    # Whole numbers stay numbers, so that they join to the source's own tables as pandas reads those.
    id_types = {
        name: pa.int64() if all(isinstance(value, int) for value in ids.values()) else pa.string()
        for name, ids in source.own_ids.items()
    }

    def own_ids(name: str, stay_ids: list[str]) -> pa.Array:
        values = map(source.own_ids[name].get, stay_ids)
        as_text = id_types[name] == pa.string()
        return pa.array([str(v) if as_text and v is not None else v for v in values], id_types[name])

    def table_of(events: Events) -> pa.Table:
        stays, at_hour_24, reached = stay_rows(events, plan)
        table, scored = stays.to_arrow(), with_risk(at_hour_24, model)
        for name in reversed(id_types):
            if name not in table.column_names:
                table = table.add_column(2, name, own_ids(name, table["stay_id"].to_pylist()))
        risk = {
            "risk_24h": pc.if_else(reached, scored["risk"], None),
            "extrapolated": pc.if_else(reached, scored["extrapolated"], None),
            "risk_of": scored["risk_of"],
            "model": scored["model"],
        }
        for name, column in risk.items():
            table = table.append_column(name, column)
        return table

    return prefetch(table_of, stay_chunks(source.parts()))

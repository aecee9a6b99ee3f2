"""Tables as the cells of a CSV file. Text is marked so that a spreadsheet will not run it as a formula."""

import pyarrow as pa
import pyarrow.compute as pc

# An apostrophe marks a cell as text. Text that looks marked gets one more, so reading can undo it exactly.
_FORMULA = r"'*[=+\-@\t\r]"
_NUMBER = r"^[-+]?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?$"


def guard_formulas(text: pa.Array) -> pa.Array:
    risky = pc.match_substring_regex(text, "^" + _FORMULA)
    if not risky.true_count:
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)


def unguard_formulas(text: pa.Array) -> pa.Array:
    if not pc.starts_with(text, "'").true_count:
        return text
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1")


def _iso_times(times: pa.Array) -> pa.Array:
    text = times.cast(pa.timestamp(times.type.unit)).cast(pa.string())
    text = pc.utf8_rtrim(pc.utf8_rtrim(text, "0"), ".") if times.type.unit != "s" else text
    return pc.binary_join_element_wise(pc.binary_replace_slice(text, 10, 11, "T"), "Z", "")


def joined(lists: pa.Array) -> pa.Array:
    """`liver;cns`, or for entries with several fields, `gcs=0.6;map=0.4`."""
    if pa.types.is_struct(lists.type.value_type):
        entries = pc.binary_join_element_wise(
            *(part.cast(pa.string()) for part in lists.values.flatten()), "="
        )
        lists = pa.ListArray.from_arrays(lists.offsets, entries)
    return pc.binary_join(lists, ";")


def _cells(column: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(column.type):
        return _iso_times(column)
    if pa.types.is_list(column.type):
        return guard_formulas(joined(column))
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return guard_formulas(column.cast(pa.string()))
    return column


def as_cells(table: pa.Table) -> pa.Table:
    """The table with only such columns as CSV can hold."""
    return pa.table([_cells(column.combine_chunks()) for column in table.columns], table.column_names)

"""The subscores that a reader gets from a row's own columns and the SOFA table in docs/rules.md."""

from scorer.rows.risk_row import ORGANS, counted

_BELOW = {
    **dict.fromkeys(("pf_ratio", "spo2_ratio"), (400, 300)),
    **dict.fromkeys(("pf_ratio_on_support", "spo2_ratio_on_support"), (400, 300, 200, 100)),
    "platelets": (150, 100, 50, 20),
    "map": (70,),
    "gcs": (15, 13, 10, 6),
    "urine": (500, 500, 500, 200),
}
_FROM = {
    "bilirubin": (1.2, 2, 6, 12),
    "bilirubin_umol": (20, 33, 102, 204.000001),
    "creatinine": (1.2, 2, 3.5, 5),
    "creatinine_umol": (110, 171, 300, 440.000001),
    "dobutamine": (0, 0),
    "dopamine": (0, 0, 5.000001, 15.000001),
    **dict.fromkeys(("norepinephrine", "epinephrine"), (0, 0, 0, 0.100001)),
}


def table_points(by, value):
    value = round(value or 0, 6)
    return sum(value < cut for cut in _BELOW[by]) if by in _BELOW else sum(value >= cut for cut in _FROM[by])


def assert_implies_its_subscores(row):
    """Also that every raw variable which looks worse than its organ's points is named, and no other."""
    if row["cns"] is None:
        assert not row["not_counted"] and not any(counted(row, organ) for organ in ORGANS)
        return
    for organ in ORGANS:
        found = counted(row, organ)
        assert (found is None) == (organ in row["unmeasured"])
        assert row[organ] == (table_points(found.by, found.value) if found else 0), (organ, row)
    worse = [
        name
        for name, by, organ in (
            ("pf_ratio", "pf_ratio_on_support", "respiration"),
            ("map", "map", "cardiovascular"),
            ("gcs", "gcs", "cns"),
            ("urine", "urine", "renal"),
        )
        if row[name] is not None and table_points(by, row[name]) > row[organ]
    ]
    assert worse == [name for name in row["not_counted"] if name in _BELOW]

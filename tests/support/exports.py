"""Small made-up exports, and what is read from them."""

from pathlib import Path
from textwrap import dedent

from scorer.events.tabular import to_table
from scorer.io.options import ReadOptions
from scorer.sources import read_source
from scorer.sources.tables.draft import draft_tables
from scorer.sources.tables.files import Export
from scorer.vocabulary.site_file import SiteFile

WARD = {
    "icu_moves.csv": """
        MRN,VISIT_NO,DEPT_NAME,IN_TIME,OUT_TIME,DOB,GENDER,DISCHARGE_DISPOSITION,DEATH_TIME,HOSP_DISCH_DTTM
        007,V1,MICU,01/13/2027 08:00,01/14/2027 08:00,02/03/50,F,Expired,01/21/2027 06:00,01/21/2027 09:00
        007,V1,CVICU,01/14/2027 08:00,01/15/2027 12:00,02/03/50,F,Expired,01/21/2027 06:00,01/21/2027 09:00
        007,V1,4 West,01/15/2027 12:00,01/20/2027 01:00,02/03/50,F,Expired,01/21/2027 06:00,01/21/2027 09:00
        007,V1,MICU,01/20/2027 01:00,01/21/2027 07:00,02/03/50,F,Expired,01/21/2027 06:00,01/21/2027 09:00
        012,V2,MICU,01/16/2027 10:00,01/17/2027 10:00,07/08/1980,M,Home,,01/19/2027 15:00
        """,
    "chart.csv": """
        VISIT_NO,ROW_NAME,RECORDED_AT,VALUE
        V1,Blood Pressure,01/13/2027 09:00,80/41
        V1,GCS Total,01/13/2027 09:00,8T
        V1,O2 Device,01/13/2027 09:00,Ventilator
        V1,Pain score,01/13/2027 09:00,3
        V2,Urine Output,01/16/2027 12:00,40
        """,
    "results.csv": """
        MRN,TEST_NAME,SPECIMEN,COLLECTED,RESULTED,RESULT,UNITS
        007,Creatinine,Serum,01/13/2027 08:30,01/13/2027 10:00,2.6,mg/dL
        007,Creatinine,Urine,01/13/2027 08:40,01/13/2027 10:00,31,mg/dL
        007,Platelets,Blood,01/20/2027 03:00,01/20/2027 04:00,<20,K/uL
        012,Vancomycin,Serum,01/16/2027 11:00,01/16/2027 12:00,14,mg/L
        999,Creatinine,Serum,01/13/2027 08:30,01/13/2027 10:00,9,mg/dL
        """,
    "drips.csv": """
        VISIT_NO,DRUG,START,STOP,RATE,RATE_UNIT,DOSING_WEIGHT
        V1,Norepinephrine 4 mg/250 mL,01/13/2027 09:30,01/13/2027 15:00,30,mL/hr,64
        """,
}


def write(folder: Path, files: dict[str, str], **saving) -> Path:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedent(text).lstrip("\n"), **saving)
    return folder


def drafted(path: Path, **options):
    return draft_tables(Export(path), SiteFile(), ReadOptions(**options))


def read_by(path: Path, text: str, **options):
    site = path.parent / "site.toml"
    site.write_text(dedent(text))
    return read_source(path, ReadOptions(items=site, **options))


def read_drafted(path: Path, **options):
    return read_by(path, drafted(path, **options).text)


def listed(source, *codes):
    """The events as sorted lines such as `A 13 09:00 map 58`, with the day of the month."""
    return sorted(
        " ".join(filter(None, [one["stay_id"], f"{one['time']:%d %H:%M}", one["code"], one["value"]]))
        for one in to_table(source.events).to_pylist()
        if not codes or one["code"] in codes
    )

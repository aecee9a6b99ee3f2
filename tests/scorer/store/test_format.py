"""A stored backup of format 1, whole and damaged. Its patient is synthetic.

`msofa run --clock event` took an admission to ICU^1^A at hour 0 of `hospital_messages`, a creatinine of 2.5
at hour 1, a MAP of 60 at hour 3 and one of 9999, which it rejected. Only some records are packed.
"""

import gzip
import random
import sqlite3
import stat
from contextlib import closing, suppress
from pathlib import Path

import pytest

from scorer.errors import UnusableInput
from scorer.interop import store as gateway_state
from scorer.server.scoring import ScoringOptions
from scorer.store import backup, history
from scorer.store.store import Store
from scorer.worker.store_driver import StoreWorker
from tests.support import hospital_messages as hl7
from tests.support.drivers import stored_json
from tests.support.latest_rows import LatestRows
from tests.support.server import forked, listening, send_hl7
from tests.support.waiting import until

BACKUP = gzip.decompress((Path(__file__).parent / "stored" / "backup-1.gz").read_bytes())


def everything(store):
    """All that a reader can get, and a worker's recovery."""
    (stay_id,) = store.events.newest_times()
    found = [store.events.of_stay(stay_id), store.risk.of_stay(stay_id), list(store.rejects.values())]
    options = ScoringOptions.saved(store)
    worker = StoreWorker(store, options.settings())
    worker.stopping.set()
    worker.recover(options.model)
    return [[record.value for record in records] for records in found[:2]], found[2]


def damaged(content, chance):
    content = bytearray(content)
    at = chance.choice([at for at in chance.sample(range(len(content)), 200) if content[at]])
    match chance.randrange(4):
        case 0:
            del content[at:]
        case 1:
            content[at : at + 512] = bytes(512)
        case _:
            content[at] ^= 1 << chance.randrange(8)
    return bytes(content)


def test_a_server_goes_on_from_a_backup_of_format_1(tmp_path, msofa):
    (tmp_path / "backup").write_bytes(BACKUP)
    msofa("restore", "backup", "--data", "data")
    assert "exists" in msofa("restore", "backup", "--data", "data", status=2).err

    def scores():
        return [row["sofa"] for _, row in sorted(LatestRows(stored_json(store.risk)).rows.items())]

    with Store(tmp_path / "data") as store:
        assert scores() == [None, 2, 2, 3]
        (stay_id,) = store.risk.newest_times()
        assert [one.row.hour for one in history.latest_by_hour(history.revisions(store, stay_id))] == [
            0,
            1,
            2,
            3,
        ]
        with forked(tmp_path, "--clock", "event") as process:
            server = listening(process, tmp_path)
            reading = hl7.obx("777-3^Platelets^LN", 10, "10*3/uL")
            assert send_hl7(server, hl7.oru(2, reading, patient="", bed="ICU^1^A")) == "AA"
            until(lambda: scores() == [None, 2, 6, 7])
    assert "checkpoint is unusable" not in (tmp_path / "log").read_text()


def test_a_damaged_backup_is_never_restored(tmp_path):
    chance = random.Random(0)
    for content in [b"", b"text", *(damaged(BACKUP, chance) for _ in range(40))]:
        (tmp_path / "backup").write_bytes(content)
        with pytest.raises(UnusableInput, match="damaged or cut short"):
            backup.restore(tmp_path / "backup", backup.STORE, tmp_path / "restored")
        assert [path.name for path in tmp_path.iterdir()] == ["backup"]


def test_a_damaged_store_is_named_or_gives_only_what_was_written(tmp_path):
    chance, refused = random.Random(0), 0
    for attempt in range(60):
        (folder := tmp_path / str(attempt)).mkdir()
        (folder / "msofa.sqlite").write_bytes(damaged(BACKUP, chance) if attempt else BACKUP)
        with suppress(UnusableInput):
            backup.back_up(folder / "msofa.sqlite", backup.STORE, folder / "copy")
        try:
            with Store(folder) as store:
                found = everything(store)
        except UnusableInput:
            refused += 1
            continue
        if not attempt:
            whole = found
        assert found == whole, attempt
    assert 10 < refused < 59


@pytest.mark.parametrize(
    "name",
    ["events", "risk", "rejects", "events_by_stay", "risk_by_pack", "patients", "identifiers", "beds"],
)
def test_a_page_that_hides_a_record_is_named(tmp_path, name):
    (path := tmp_path / "msofa.sqlite").write_bytes(BACKUP)
    with closing(sqlite3.connect(path)) as file:
        query = "select (rootpage - 1) * page_size from sqlite_master, pragma_page_size where name = ?"
        (page,) = file.execute(query, [name]).fetchone()
    content = bytearray(path.read_bytes())
    content[page + 4] -= 1  # the count of the page's records
    path.write_bytes(content)
    with pytest.raises(UnusableInput, match=r"is damaged \(its table"), Store(tmp_path) as store:
        gateway_state.GatewayState(store.database.connect())


@pytest.mark.parametrize(
    "change",
    [
        "events set value = cast(replace(value, '9999', '99') as blob)",
        "events set stay_id = 'another' where position = 5",
        "events_packed set newest_ms = 0",
    ],
)
def test_a_changed_record_is_neither_read_nor_backed_up(tmp_path, msofa, change):
    (tmp_path / "msofa.sqlite").write_bytes(BACKUP)
    with closing(sqlite3.connect(tmp_path / "msofa.sqlite", isolation_level=None)) as file:
        file.execute(f"update {change}")
    assert "checksum" in msofa("score", ".", "--out", "rows.csv", status=2).err
    assert "checksum" in msofa("backup", "--data", ".", "--out", "copy", status=2).err
    assert not (tmp_path / "copy").exists()


def test_a_gateway_s_state_is_backed_up_while_it_is_in_use(tmp_path, msofa):
    with closing(gateway_state.GatewayState(tmp_path / "state")) as state:
        with state.transaction():
            state.execute("insert into beds values ('ICU 1', 'someone')")
        msofa("backup", "--state", "state", "--out", "copy")
        assert "also uses that file" in msofa("backup", "--state", "state", "--out", "state", status=2).err
    assert stat.S_IMODE((tmp_path / "copy").stat().st_mode) == 0o600
    with closing(sqlite3.connect(tmp_path / "copy")) as plain:
        assert plain.execute("pragma integrity_check").fetchall() == [("ok",)]
    assert "does not hold a store" in msofa("restore", "copy", "--data", "data", status=2).err
    msofa("restore", "copy", "--state", "restored")
    with closing(gateway_state.GatewayState(tmp_path / "restored")) as state:
        assert state.column("select patient from beds") == ["someone"]

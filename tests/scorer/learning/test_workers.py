"""The live refit in real workers, on Kafka and on the store."""

import json
import time
from contextlib import ExitStack, closing, redirect_stdout
from io import StringIO

import numpy as np
import pandas as pd
import pytest

from coefficients.model.file import load_model
from coefficients.model.model import LIVE_DATA, DataSummary, Recalibration
from coefficients.model.split import TRAIN, UNSEEN, Split
from scorer.cli.main import app
from scorer.errors import UnusableInput
from scorer.kafka.models import ModelArchive
from scorer.learning.lineage import Lineage
from scorer.learning.result import final_model
from scorer.learning.store import erase_training_data
from scorer.replay.worker_process import WorkerProcess
from scorer.server.erasure import erase_from_topics
from tests.support.kafka import broker_options, read_json
from tests.support.model_files import save_model
from tests.support.waiting import until
from tests.support.workers import deliver, event, samples, worker_options


def variant(intercept, parent=None):
    data = [DataSummary(name=LIVE_DATA if parent else "synthetic", outcome="icu", stays=1, deaths=1)]
    line = Recalibration(intercept=intercept, slope=1)
    return load_model().changed(recalibration=line, parent=parent, data=data)


def ended_stays(first, count):
    """Synthetic stays of a day, in which a low GCS is deadlier than the starter thinks."""
    random = np.random.default_rng(first)
    for number in range(first, first + count):
        gcs = int(random.integers(3, 16))
        outcome = "dead" if random.random() < 1 / (1 + np.exp(0.5 * (gcs - 9))) else "alive"
        start = number // 50
        yield event(str(number), start, "admit", test=True)
        yield event(str(number), start, "gcs", gcs)
        yield event(str(number), start + 12, "gcs", gcs)
        yield event(str(number), start + 24, "discharge", outcome)


def models(options, *arguments):
    with redirect_stdout(StringIO()) as printed:
        app(["models", *map(str, (*arguments, *options))], standalone_mode=False)
    return printed.getvalue()


def serves(worker, version):
    return any(key[0] == "msofa_model_info" and version in key for key in samples(worker))


def test_workers_learn_through_a_crash_switch_together_and_obey_a_rollback(kafka, tmp_path):
    options = [option for option in worker_options(kafka, "--learn-from-test") if option != "--frozen"]
    base = load_model()

    def scored_by(stay_id, worker):
        deliver(kafka, [event(stay_id, 50, "admit", test=True), event(stay_id, 50, "gcs", 9)], worker)
        return [row for row in read_json(kafka, kafka.risk) if row["stay_id"] == stay_id][-1]

    with ExitStack() as stack:
        first = stack.enter_context(WorkerProcess(kafka, options))
        first.wait_until_ready()
        deliver(kafka, ended_stays(0, 350), first)
        assert final_model(kafka, first.check)[0].version == base.version  # too few deaths so far
        first.process.kill()

        # The new stays alone would be too few again.
        workers = [stack.enter_context(WorkerProcess(kafka, options)) for _ in range(2)]
        until(lambda: [samples(worker).get(("msofa_partitions",)) for worker in workers] == [2, 2])
        deliver(kafka, ended_stays(350, 350), workers[0])
        promoted, verdict = final_model(kafka, workers[0].check)
        assert (promoted.parent, promoted.outcome) == (base.version, "icu"), verdict
        # It predicts another outcome than the starter, so it waits for the operator.
        timestamp = ("msofa_candidate_timestamp_seconds", promoted.version)
        until(lambda: all(timestamp in samples(worker) for worker in workers))
        assert all(serves(worker, base.version) for worker in workers)
        assert [promoted.version, "candidate"] in [
            line.split()[:2] for line in models(broker_options(kafka), "list").splitlines()
        ]
        models(broker_options(kafka), "pin", promoted.version)
        until(lambda: all(serves(worker, promoted.version) for worker in workers))
        until(lambda: timestamp not in samples(workers[0]))
        until(lambda: [samples(worker).get(("msofa_training_stays",)) for worker in workers].count(700) == 1)
        assert sum(samples(worker)["msofa_learner",] for worker in workers) == 1
        row = scored_by("after the promotion", workers[0])
        assert (row["model"], row["risk_of"]) == (promoted.version, "icu")
        assert row["risk"] == pytest.approx(0.5, abs=0.1)

        # Running figures come with the first stays whose risk was of the site's outcome.
        deliver(kafka, ended_stays(700, 100), workers[0])
        learner = next(worker for worker in workers if samples(worker)["msofa_learner",])
        until(lambda: samples(learner).get(("msofa_monitored_stays",)) == 100)
        assert samples(learner)["msofa_auroc",] > 0.75
        assert samples(learner)["msofa_observed_expected_ratio",] == pytest.approx(1, abs=0.2)

        models(broker_options(kafka), "export", "--out", tmp_path / "m.json")
        exported = load_model(tmp_path / "m.json")
        ids = [*map(str, range(800)), "132539", "132540"]  # the last are of the starter's data
        parts = exported.split.parts(pd.DataFrame({"stay_id": ids, "patient_id": ids}))
        assert (parts[:800] == TRAIN).sum() == promoted.data[-1].stays
        assert UNSEEN not in parts[800:]
        assert (exported.version, exported.split) == (promoted.version, promoted.split)
        assert not exported.split.partial
        assert not any("split" in record for record in read_json(kafka, kafka.coefficients))
        assert erase_from_topics(kafka, ["799"], wait_seconds=120) == []
        until(lambda: samples(learner).get(("msofa_monitored_stays",)) == 99)
        models(broker_options(kafka), "rollback")
        until(lambda: all(serves(worker, base.version) for worker in workers))
        assert scored_by("after the rollback", workers[0])["model"] == base.version
        listed = [line.split()[:2] for line in models(broker_options(kafka), "list").splitlines()[1:]]
        assert (listed[0], listed[-1]) == ([base.version, "pinned"], [promoted.version, "-"])
        assert not [entry for worker in workers for entry in worker.log if entry.get("level") == "error"]


def test_a_frozen_worker_is_monitored_keeps_its_model_and_forgets_an_erased_stay(
    on_store, tmp_path, monkeypatch
):
    monkeypatch.setattr("scorer.learning.service._MONITOR_AFTER_SECONDS", 0)
    save_model(base := variant(-1).changed(outcome="icu"), tmp_path / "m.json")

    def followed():
        return {key.partition("/")[2]: json.loads(value) for key, value in on_store.table("training").items()}

    with closing(ModelArchive(on_store.storage)) as archive:
        Lineage(archive, base).pin(variant(1))
        with on_store.worker(model=tmp_path / "m.json", learn_from_test=True) as worker:
            on_store.deliver(list(ended_stays(0, 700)), worker)  # enough for a promotion
            until(lambda: samples(worker).get(("msofa_monitored_stays",)) == 700)
            assert samples(worker)["msofa_observed_expected_ratio",] > 2
            until(lambda: {"698", "699"} <= followed().keys())
            assert not any(one["stay"]["inputs"] for name, one in followed().items() if name)
            on_store.erase(["699"])
            on_store.deliver([event("late", 60, "admit", test=True), event("late", 62, "tick")], worker)
            until(lambda: "late" in followed() and "699" not in followed() and "698" in followed())
        assert {row.get("model") for row in on_store.read("risk")} - {None} == {base.version}
        assert not [
            key for key in on_store.table("coefficients") if key.startswith(("promoted", "candidate"))
        ]
        with pytest.raises(UnusableInput, match="--frozen"):
            Lineage.of_workers(archive).pin(variant(1))
    assert len(models(on_store.options, "list").splitlines()) == 3


def test_a_promotion_of_the_same_outcome_serves_at_once_and_sets_its_gauge(on_store):
    with on_store.worker(frozen=False) as worker, closing(ModelArchive(on_store.storage)) as archive:
        assert samples(worker)["msofa_promotion_timestamp_seconds", ""] == 0
        better = variant(1, load_model().version)
        assert Lineage.of_workers(archive).promote(better)
        timestamp = ("msofa_promotion_timestamp_seconds", better.version)
        until(lambda: serves(worker, better.version) and timestamp in samples(worker))
        assert samples(worker)[timestamp] == pytest.approx(time.time(), abs=120)
        on_store.deliver([event("A", 0, "admit", test=True), event("A", 0, "gcs", 9)], worker)
    assert on_store.rows().rows["A", 0]["model"] == better.version


def test_a_pin_beats_the_learner_and_learning_goes_on_from_it(driver):
    with closing(ModelArchive(driver.storage)) as archive:
        with pytest.raises(UnusableInput, match="no worker has run"):
            Lineage.of_workers(archive)
        learner = Lineage(archive, base := variant(0))
        learner.announce()
        operator = Lineage.of_workers(archive)
        assert learner.promote(first := variant(1, base.version))
        assert not learner.promote(variant(2, base.version))  # as a learner that had stalled would try
        assert operator.serving().version == first.version

        operator.pin(base)
        assert not learner.promote(variant(3, base.version))
        operator.unpin()
        assert learner.serving().version == base.version
        assert learner.promote(second := variant(4, base.version))
        assert operator.serving().version == second.version
        assert learner.promote(variant(6, second.version))
        assert learner.origin().version == base.version

        with pytest.raises(UnusableInput, match="other inputs or rules"):
            operator.pin(load_model("plus"))
        with pytest.raises(UnusableInput, match="no model is pinned"):
            operator.unpin()
        # A restart with another --model serves that one.
        assert Lineage(archive, other := variant(5)).serving().version == other.version
        archive.write(f"pinned/{base.version}", json.dumps({"format": 2}).encode())
        archive.refresh()
        with pytest.raises(UnusableInput, match="newer format"):
            learner.serving()


def test_an_erased_patient_leaves_the_patient_lists(driver):
    listed = Split.of_live(["1", "2", "3"], ["Ann", "Ann", "Bo"], np.array([50, 51, 70]))
    with closing(ModelArchive(driver.storage)) as archive:
        Lineage(archive, model := variant(0).model_copy(update={"split": listed})).announce()
        erase_training_data(driver.storage, ["1"])
        assert archive.with_patients(model).split.learned_live(["Ann", "Bo"]).tolist() == [False, True]


def test_a_model_file_can_be_pinned_and_released(driver, tmp_path):
    with closing(ModelArchive(driver.storage)) as archive:
        Lineage(archive, load_model()).announce()
    save_model(own := variant(-1), tmp_path / "own.json")
    assert models(driver.options, "pin", tmp_path / "own.json") == f"pinned {own.version}\n"
    assert models(driver.options, "unpin") == f"unpinned {own.version}\n"

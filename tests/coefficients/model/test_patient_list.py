"""Who was trained on is known from the list beside a model file, and never from the file itself."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from coefficients.fitting.fit import fit_model
from coefficients.model.file import STARTERS, load_model, patient_list, patient_list_path, to_json
from coefficients.model.split import TEST, TRAIN, UNSEEN, Split, assign_parts
from tests.support.cohorts import cohort
from tests.support.model_files import save_model


@cache
def fitted():
    table = cohort(stays=600, hours=[24])
    table = table.assign(stay_id=table.index.astype(str), patient_id=(table.index // 2).astype(str))
    return table, fit_model(table)


def test_a_model_file_is_the_same_whoever_its_patients_were():
    table, model = fitted()
    others = Split.of(table.assign(patient_id="P" + table["patient_id"]), assign_parts(table))
    assert others != model.split
    assert to_json(model.changed(split=others)) == to_json(model) == to_json(model.changed(split=None))


def corrected_ages(table):
    return table.assign(age=table["age"].where(table.index % 10 > 1, 19))


@pytest.mark.parametrize(
    "exported",
    [
        lambda table: table[["stay_id", "patient_id"]],
        lambda table: table.assign(patient_id=table["stay_id"]),
        lambda table: table.assign(stay_id="new " + table["stay_id"]),
        lambda table: table.assign(age=table["age"] + 1),
        lambda table: table.assign(age=table["age"].where(table.index % 3 > 0)),
        corrected_ages,
    ],
    ids=["only ids", "no patient ids", "later stays", "a year older", "some ages missing", "corrected ages"],
)
def test_no_later_export_makes_a_training_patient_pass_for_unseen(exported):
    table, model = fitted()
    parts, found = assign_parts(table), model.split.parts(exported(table))
    assert (found[parts != TEST] < TEST).all()
    assert (found[parts == TEST] == TEST).mean() > 0.9


def test_another_hospitals_patients_of_the_same_numbers_are_unseen_unless_of_the_same_age():
    table, model = fitted()
    ages = np.random.default_rng(1).integers(20, 90, len(table))
    assert (model.split.parts(table.assign(age=ages)) == UNSEEN).mean() > 0.9


def test_the_list_is_read_only_with_its_own_model(tmp_path):
    _, model = fitted()
    save_model(model, path := tmp_path / "m.json")
    assert load_model(path).split == model.split
    content = patient_list_path(path).read_bytes()
    for other in (content[:-40], content.replace(b'"stays":"', b'"stays":"AAAA'), patient_list(load_model())):
        patient_list_path(path).write_bytes(other)
        assert load_model(path).split is None
    assert all(load_model(name).split for name in STARTERS)


def test_a_stored_list_is_still_understood():
    split = load_model(Path(__file__).parent / "stored" / "windowed-1.json").split
    table = pd.DataFrame({"stay_id": ["1", "2", "3", "4"], "patient_id": [*"ABCD"], "age": [50, 60, 70, 80]})
    assert split.parts(table).tolist() == [TRAIN, TEST, TRAIN, UNSEEN]


def test_an_erased_stay_takes_its_patients_other_stays_with_it():
    ages = np.full(3, 60.0)
    live = Split.of_live(["a1", "a2", "b1"], ["a", "a", "b"], ages)
    both, kept = Split(stays=live.live, live=live.live), Split.of_live(["b1"], ["b"], ages[:1]).live
    assert both.without(["a1", "unknown"]) == Split(stays=kept, live=kept)

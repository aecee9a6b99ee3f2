"""A stored model keeps its version, however the classes grow."""

import pytest
from pydantic import BaseModel, create_model

from coefficients.model.file import from_json, load_model, to_json
from coefficients.model.predictor import Stored
from coefficients.model.version import _FIRST_FIELDS
from tests.support.cohorts import wild_rows
from tests.support.stored_models import OLD_STARTERS, VERSIONS

each_stored = pytest.mark.parametrize("path", VERSIONS, ids=lambda path: path.stem)


def parts_of(value):
    if isinstance(value, Stored):
        yield value
        value = [getattr(value, name) for name in type(value).model_fields]
    for item in value if isinstance(value, list) else ():
        yield from parts_of(item)


def grown(value, classes):
    """The same values in classes that each have one more optional field."""
    if isinstance(value, list):
        return [grown(item, classes) for item in value]
    if not isinstance(value, Stored):
        return value
    old = type(value)
    if old not in classes:
        classes[old] = create_model(old.__name__, __base__=old, note=(str, "none"))
    fields = {name: grown(getattr(value, name), classes) for name in old.model_fields}
    return classes[old].model_construct(**fields)


@each_stored
def test_a_stored_model_keeps_its_version_through_loading_and_saving(path):
    model = load_model(path)
    assert model.version == model.changed().version == from_json(to_json(model)).version == VERSIONS[path]


@each_stored
def test_a_new_optional_field_renames_a_model_only_once_it_is_set(path, monkeypatch):
    model, classes = load_model(path), {}
    monkeypatch.setattr(
        Stored,
        "model_dump_json",
        lambda part: BaseModel.model_dump_json(part, polymorphic_serialization=True),
    )
    later = grown(model, classes)
    assert later.model_dump_json().count('"note":"none"') == len(list(parts_of(model.changed(split=None))))
    assert later.version == VERSIONS[path]
    assert later.changed(note="set").version != VERSIONS[path]


def test_the_stored_files_hold_every_class_of_format_1():
    held = {type(part).__name__ for path in VERSIONS for part in parts_of(load_model(path))}
    assert held >= _FIRST_FIELDS.keys()


@pytest.mark.parametrize(
    ("kind", "risks"),
    [("msofa", [0.970173, 0.826099, 0.875501, 0.950736]), ("plus", [0.294166, 0.667111, 0.83821, 0.965738])],
)
def test_the_first_starters_give_the_risks_that_they_gave_in_0_1_0(kind, risks):
    model = load_model(OLD_STARTERS[kind])
    assert model.predict(wild_rows(model, 4) | {"hour": [0, 12, 30, 100]}).risk.tolist() == risks

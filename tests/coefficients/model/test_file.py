import json
import random
from pathlib import Path

import numpy as np
import pytest

from coefficients.errors import ModelError
from coefficients.model.file import from_json, load_model, to_json
from coefficients.model.model import Recalibration
from scorer.errors import UnusableInput
from tests.support.model_files import save_model

# Synthetic: small enough to work out by hand.
STORED = Path(__file__).parent / "stored"
ROWS = {
    "hour": np.array([0.0, 24, 60]),
    "gcs": np.array([15, 5, np.nan]),
    "gcs_last": np.array([15, 9, np.nan]),
}


@pytest.mark.parametrize(
    ("name", "log_odds"),
    [("windowed-1.json", [-3, -0.5, -2.5]), ("blend-1.json", [-1, -0.25, -2 / 3])],
)
def test_a_stored_file_keeps_its_version_and_risks(name, log_odds):
    model = load_model(STORED / name)
    assert model.version == json.loads((STORED / name).read_text())["version"]
    assert model.log_odds(ROWS) == pytest.approx(log_odds, abs=1e-4)


def test_an_edit_or_a_recalibration_makes_another_version():
    content = (STORED / "windowed-1.json").read_bytes()
    model = from_json(content)
    assert from_json(content.replace(b"-2.5", b"-2.4")).version != model.version
    twice = Recalibration(intercept=1, slope=2).after(Recalibration(intercept=3, slope=0.5))
    recalibrated = model.changed(recalibration=twice)
    assert recalibrated.version != model.version
    assert recalibrated.log_odds(ROWS) == pytest.approx(1 + 2 * (3 + 0.5 * model.log_odds(ROWS)))


def test_a_file_saved_again_by_an_editor_is_the_same_model():
    model = load_model(STORED / "blend-1.json")
    text = json.dumps(json.loads(to_json(model)), indent=4, sort_keys=True).replace("\n", "\r\n")
    assert from_json(text.encode("utf-8-sig")).version == model.version


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x80\x04\x95pickle", "not a model file, which is JSON"),
        (b"[" * 100_000, "not a model file"),
        (b"{}", "names no format"),
        (b'{"format": 2}', "has format 2"),
        ((STORED / "windowed-1.json").read_bytes().replace(b"-2.5", b"NaN"), "windows.1.intercept"),
    ],
    ids=["pickle", "nested", "other JSON", "newer", "NaN"],
)
def test_what_is_no_model_is_named(content, cause, tmp_path):
    (tmp_path / "m.json").write_bytes(content)
    with pytest.raises(ModelError, match=rf"m\.json: .*{cause}"):
        load_model(tmp_path / "m.json")


def test_a_failed_save_leaves_nothing(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(UnusableInput, match="cannot write"):
        save_model(load_model(), tmp_path / "taken")
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]
    with pytest.raises(ModelError, match="the starter msofa or plus"):
        load_model("fulll")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # overflows
@pytest.mark.parametrize("name", ["windowed-1.json", "blend-1.json"])
def test_a_damaged_file_is_refused_in_one_line_or_still_gives_risks(name):
    chance, refused = random.Random(0), 0
    for _ in range(1500):
        parent = fields = json.loads((STORED / name).read_text())
        key = chance.choice([*fields, *["predictor"] * 30])
        while isinstance(parent[key], dict | list) and parent[key] and chance.random() < 0.9:
            parent = parent[key]
            key = chance.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        parent[key] = chance.choice([None, -1, 0, 7, 1e308, 10**30, "hour", "a\nb", [], {}, [0], True])
        try:
            model = from_json(json.dumps(fields).encode())
        except ModelError as error:
            refused += 1
            assert "\n" not in str(error)
        else:
            risk = model.predict(dict.fromkeys(model.inputs, ROWS["gcs"]) | ROWS).risk
            assert ((risk > 0) & (risk < 1)).all()
    assert 500 < refused < 1500


@pytest.mark.parametrize("part", ["column", "left", "right"])
@pytest.mark.parametrize("index", [10**30, -(10**30)])
def test_a_leaf_with_a_huge_index_is_refused(part, index):
    fields = json.loads((STORED / "blend-1.json").read_text())
    tree = next(member for member in fields["predictor"]["members"] if member["type"] == "trees")["trees"][0]
    tree[part][tree["column"].index(-1)] = index
    with pytest.raises(ModelError, match=part):
        from_json(json.dumps(fields).encode())

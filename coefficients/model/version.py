"""The digest in a model's version. It depends on what the model holds, and not on how the classes grow.

A patient list, a published row and a refitted model all name a model by its version, so a stored model
must keep its version for good. The digest is of JSON that holds, for each part of the model:

1. the fields in `_FIRST_FIELDS`, in that order, whatever their values;
2. every other field whose value is not its default, in order of name.

So a new optional field renames no model. Its default must never change afterwards.
"""

from hashlib import blake2b
from typing import Any

from pydantic_core import from_json, to_json

from coefficients.model.predictor import Stored

# The fields of each class when format 1 was released. Never add a field or a class here.
_FIRST_FIELDS = {
    "Model": "kind outcome rules cohort data parent supported_until recalibration predictor",
    "DataSummary": "name outcome stays deaths unrecorded",
    "Recalibration": "intercept slope later hours",
    "Windowed": "type terms windows",
    "Covariate": "column normal if_null low high spread",
    "WindowLine": "hour pooled stays deaths intercept coefficients intercept_error standard_errors",
    "Blend": "type members weights",
    "Curves": "variable_of type early late",
    "Curve": "column knots values if_null",
    "Trees": "variable_of type columns intercept trees",
    "Tree": "column threshold null_left left right value",
    "Rectifiers": "variable_of type curves weights biases outputs intercept",
    "Published": "type score reads",
    "Developed": "type hour population layout given equation",
    "Condition": "column sign value origin",
    "Origin": "header summary word offset factor",
    "TableLayout": "outcome id time age",
    "Inputs": "variables chain",
    "ModelVariable": "name column equals origin yes_or_no typical low high spread",
    "ChainedEquation": "target intercept coefficients",
    "Regression": "type intercept coefficients",
    "Points": "type intercept per_point categories",
    "Categories": "cuts points",
    "Network": "type intercept units",
    "HiddenUnit": "bias weights output",
    "Branches": "type trees",
}


def digest(model: Stored) -> str:
    content = to_json(_digested(model, from_json(model.model_dump_json())))
    return blake2b(content, digest_size=5).hexdigest()


def _digested(part: Any, dumped: Any) -> Any:
    """What counts of `dumped`, which is the JSON form of `part`."""
    if isinstance(part, Stored):
        first = _FIRST_FIELDS.get(type(part).__name__, "").split()
        fields = type(part).model_fields
        added = [
            name
            for name in sorted(dumped.keys() - first)
            if name == "type" or getattr(part, name) != fields[name].get_default(call_default_factory=True)
        ]
        return {name: _digested(getattr(part, name), dumped[name]) for name in first + added}
    if isinstance(part, list | tuple) and part and not isinstance(part[0], int | float):
        return list(map(_digested, part, dumped))
    if isinstance(part, dict):
        return dict(zip(dumped, map(_digested, part.values(), dumped.values()), strict=True))
    return dumped

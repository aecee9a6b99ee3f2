"""Model files: versioned JSON that holds numbers and names, and never code or a patient's data."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import ValidationError
from pydantic_core import from_json as parse_json
from pydantic_core import to_json as dump_json

from coefficients.errors import ModelError
from coefficients.model.model import Model
from coefficients.model.predictor import Stored
from coefficients.model.split import Split

FORMAT = 1
STARTERS = ("msofa", "plus")
STARTER_FOLDER = Path(__file__).parents[1] / "starters"
_LARGEST_FILE_BYTES = 256 << 20


class _PatientList(Stored):
    model_config = Split.model_config

    format: Literal[1] = 1
    model: str  # its version
    split: Split


def to_json(model: Model) -> bytes:
    """One field a line, so that the head of the file says what the model is."""
    fields = {"format": FORMAT, "version": model.version, **model.model_dump(mode="json")}
    lines = (b" %b: %b" % (dump_json(name), dump_json(value)) for name, value in fields.items())
    return b"{\n%b\n}\n" % b",\n".join(lines)


def from_json(content: bytes) -> Model:
    try:
        fields = parse_json(content.decode("utf-8-sig"))
    except ValueError as error:
        raise ModelError(f"not a model file, which is JSON: {error}") from None
    if not isinstance(fields, dict) or "format" not in fields:
        raise ModelError("not a model file: it names no format")
    if (written := fields.pop("format")) != FORMAT:
        raise ModelError(f"the model file has format {written!r:.20}, and this msofa reads format {FORMAT}")
    fields.pop("version", None)
    fields.pop("split", None)
    try:
        return Model.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        cause = " ".join(f"{'.'.join(map(str, first['loc']))}: {first['msg']}".split())
        raise ModelError(f"the model file is damaged at {cause:.300}") from None


def load_model(name_or_path: str | Path | None = None) -> Model:
    """A starter by its name (`msofa` unless told), or a model file, with its patient list if it has one."""
    name = str(name_or_path or STARTERS[0])
    path = STARTER_FOLDER / f"{name}.json" if name in STARTERS else Path(name)
    try:
        if path.stat().st_size > _LARGEST_FILE_BYTES:
            raise ModelError(f"not a model file: it is over {_LARGEST_FILE_BYTES >> 20} MB")
        model = from_json(path.read_bytes())
    except OSError as error:
        starters = " or ".join(STARTERS)
        raise ModelError(f"{name}: {error.strerror}; a model is a file, or the starter {starters}") from None
    except ModelError as error:
        raise ModelError(f"{name}: {error}") from None
    with suppress(OSError):  # a model that was handed on has no list, and scores all the same
        model = with_patient_list(model, patient_list_path(path).read_bytes())
    return model


def patient_list_path(model_path: Path) -> Path:
    return Path(f"{model_path}.patients")


def patient_list(model: Model) -> bytes | None:
    if model.split is None:
        return None
    return _PatientList(model=model.version, split=model.split).model_dump_json().encode()


def with_patient_list(model: Model, content: bytes) -> Model:
    """A list that is damaged or another model's counts as missing, which `evaluate` announces."""
    with suppress(ValidationError):
        if (listed := _PatientList.model_validate_json(content)).model == model.version:
            return model.model_copy(update={"split": listed.split})
    return model


def model_files(model: Model, path: Path) -> dict[Path, bytes]:
    """The model file, and beside it the list of its patients."""
    listed = patient_list(model)
    return {path: to_json(model)} | ({patient_list_path(path): listed} if listed else {})

"""Model files: versioned JSON that holds numbers and names, and never code."""

import os
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import from_json as parse_json
from pydantic_core import to_json as dump_json

from coefficients.errors import ModelError
from coefficients.model import Model

FORMAT = 1
STARTERS = ("msofa", "plus")
STARTER_FOLDER = Path(__file__).parent / "starters"
_LARGEST_FILE_BYTES = 256 << 20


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
    try:
        return Model.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        cause = " ".join(f"{'.'.join(map(str, first['loc']))}: {first['msg']}".split())
        raise ModelError(f"the model file is damaged at {cause:.300}") from None


def load_model(name_or_path: str | Path | None = None) -> Model:
    """A starter by its name (`msofa` unless told), or a model file."""
    name = str(name_or_path or STARTERS[0])
    path = STARTER_FOLDER / f"{name}.json" if name in STARTERS else Path(name)
    try:
        if path.stat().st_size > _LARGEST_FILE_BYTES:
            raise ModelError(f"not a model file: it is over {_LARGEST_FILE_BYTES >> 20} MB")
        return from_json(path.read_bytes())
    except OSError as error:
        starters = " or ".join(STARTERS)
        raise ModelError(f"{name}: {error.strerror}; a model is a file, or the starter {starters}") from None
    except ModelError as error:
        raise ModelError(f"{name}: {error}") from None


def save_model(model: Model, path: str | Path) -> None:
    """Writes the whole file or nothing."""
    path = Path(path)
    partial = path.parent / f".{path.name}.{os.getpid()}.partial"
    try:
        try:
            partial.write_bytes(to_json(model))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise ModelError(f"cannot write {path}: {error.strerror}") from None

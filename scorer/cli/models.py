"""`msofa models`"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scorer.cli.options import BrokerOption, PrefixOption
from scorer.errors import UnusableInput
from scorer.kafka.settings import DEFAULT_PREFIX, Kafka

if TYPE_CHECKING:
    from scorer.learning.lineage import Lineage

models = typer.Typer(help="List, pin and roll back the models of running workers.")


@contextmanager
def _lineage(broker: str, prefix: str) -> Iterator["Lineage"]:
    from scorer.kafka.models import ModelArchive
    from scorer.learning.lineage import Lineage

    with closing(ModelArchive(Kafka.from_options(broker, prefix))) as archive:
        yield Lineage.of_workers(archive)


@models.command("list")
def list_versions(broker: BrokerOption, prefix: PrefixOption = DEFAULT_PREFIX) -> None:
    """Show every version on the coefficients topic, oldest first."""
    from scorer.learning.lineage import find, versions

    with _lineage(broker, prefix) as lineage:
        states = {waiting.version: "candidate"} if (waiting := lineage.candidate()) else {}
        states[lineage.serving().version] = (
            "frozen" if lineage.frozen else "pinned" if lineage.pinned else "serving"
        )
        lines = [["version", "state", "outcome", "parent", "stays", "deaths"]]
        for model in (find(lineage.archive, version) for version in versions(lineage.archive)):
            state = states.get(model.version, "-")
            counts = (sum(data.stays for data in model.data), sum(data.deaths for data in model.data))
            lines.append([model.version, state, model.outcome, model.parent or "-", *map(str, counts)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


@models.command()
def pin(
    model: Annotated[str, typer.Argument(help="A listed version, a model file, or a starter's name.")],
    broker: BrokerOption,
    prefix: PrefixOption = DEFAULT_PREFIX,
) -> None:
    """Put a model in service on every worker, and keep it there."""
    from coefficients.model.file import STARTERS, load_model
    from scorer.learning.lineage import find

    with _lineage(broker, prefix) as lineage:
        is_file = model in STARTERS or Path(model).exists()
        lineage.pin(chosen := load_model(model) if is_file else find(lineage.archive, model))
    print(f"pinned {chosen.version}")


@models.command()
def rollback(broker: BrokerOption, prefix: PrefixOption = DEFAULT_PREFIX) -> None:
    """Pin the model that the one in service was refitted from."""
    from scorer.learning.lineage import find

    with _lineage(broker, prefix) as lineage:
        serving = lineage.serving()
        if serving.parent is None:
            raise UnusableInput(f"{serving.version} was refitted from no other model: pin one instead")
        lineage.pin(find(lineage.archive, serving.parent))
    print(f"pinned {serving.parent} in place of {serving.version}")


@models.command()
def unpin(broker: BrokerOption, prefix: PrefixOption = DEFAULT_PREFIX) -> None:
    """Let the live refit go on from the pinned model."""
    with _lineage(broker, prefix) as lineage:
        lineage.unpin()
        print(f"unpinned {lineage.serving().version}")


@models.command()
def export(
    broker: BrokerOption,
    out: Annotated[Path, typer.Option(help="The model file to write.", show_default=False)],
    version: Annotated[str | None, typer.Argument(help="Default: the one in service.")] = None,
    prefix: PrefixOption = DEFAULT_PREFIX,
) -> None:
    """Save a model as a file, for `evaluate` or `--model`."""
    from coefficients.model.file import model_files
    from scorer.io.output import check_writable, write_together
    from scorer.learning.lineage import find

    check_writable(out)
    with _lineage(broker, prefix) as lineage:
        model = find(lineage.archive, version) if version else lineage.serving()
        write_together(model_files(lineage.archive.with_patients(model), out))
    print(f"wrote {model.version} to {out}")

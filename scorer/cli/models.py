"""`msofa models`"""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scorer.cli.options import OptionalBrokerOption, OptionalDataOption, PrefixOption
from scorer.errors import UnusableInput
from scorer.kafka.settings import DEFAULT_PREFIX, Kafka
from scorer.runtime.text import aligned

if TYPE_CHECKING:
    from scorer.learning.lineage import Lineage

models = typer.Typer(help="List, pin and roll back the models of running workers, or of `msofa run`.")


@contextmanager
def _lineage(broker: str | None, prefix: str, data: Path | None) -> Iterator["Lineage"]:
    from scorer.kafka.models import ModelArchive
    from scorer.learning.lineage import Lineage
    from scorer.store.store import Store

    if bool(broker) == bool(data):
        raise UnusableInput("give either --broker or --data")
    with ExitStack() as stack:
        storage = stack.enter_context(Store(data)) if data else Kafka.from_options(broker or "", prefix)
        if isinstance(storage, Store) and storage.setting("filled_by") != "run":
            raise UnusableInput(f"{data} is only a copy of the topics: use --broker")
        yield Lineage.of_workers(stack.enter_context(closing(ModelArchive(storage))))


@models.command("list")
def list_versions(
    data: OptionalDataOption = None,
    broker: OptionalBrokerOption = None,
    prefix: PrefixOption = DEFAULT_PREFIX,
) -> None:
    """Show every stored version, oldest first."""
    from scorer.learning.lineage import find, versions

    with _lineage(broker, prefix, data) as lineage:
        states = {waiting.version: "candidate"} if (waiting := lineage.candidate()) else {}
        states[lineage.serving().version] = (
            "frozen" if lineage.frozen else "pinned" if lineage.pinned else "serving"
        )
        lines = [["version", "state", "outcome", "parent", "stays", "deaths"]]
        for model in (find(lineage.archive, version) for version in versions(lineage.archive)):
            state = states.get(model.version, "-")
            counts = (sum(data.stays for data in model.data), sum(data.deaths for data in model.data))
            lines.append([model.version, state, model.outcome, model.parent or "-", *map(str, counts)])
    print(*aligned(lines), sep="\n")


@models.command()
def pin(
    model: Annotated[str, typer.Argument(help="A listed version, a model file, or a starter's name.")],
    data: OptionalDataOption = None,
    broker: OptionalBrokerOption = None,
    prefix: PrefixOption = DEFAULT_PREFIX,
) -> None:
    """Put a model in service on every worker, and keep it there."""
    from coefficients.model.file import STARTERS, load_model
    from scorer.learning.lineage import find

    with _lineage(broker, prefix, data) as lineage:
        is_file = model in STARTERS or Path(model).exists()
        lineage.pin(chosen := load_model(model) if is_file else find(lineage.archive, model))
    print(f"pinned {chosen.version}")


@models.command()
def rollback(
    data: OptionalDataOption = None,
    broker: OptionalBrokerOption = None,
    prefix: PrefixOption = DEFAULT_PREFIX,
) -> None:
    """Pin the model that the one in service was refitted from."""
    from scorer.learning.lineage import find

    with _lineage(broker, prefix, data) as lineage:
        serving = lineage.serving()
        if serving.parent is None:
            raise UnusableInput(f"{serving.version} was refitted from no other model: pin one instead")
        lineage.pin(find(lineage.archive, serving.parent))
    print(f"pinned {serving.parent} in place of {serving.version}")


@models.command()
def unpin(
    data: OptionalDataOption = None,
    broker: OptionalBrokerOption = None,
    prefix: PrefixOption = DEFAULT_PREFIX,
) -> None:
    """Let the live refit go on from the pinned model."""
    with _lineage(broker, prefix, data) as lineage:
        lineage.unpin()
        print(f"unpinned {lineage.serving().version}")


@models.command()
def export(
    out: Annotated[Path, typer.Option(help="The model file to write.", show_default=False)],
    version: Annotated[str | None, typer.Argument(help="Default: the one in service.")] = None,
    data: OptionalDataOption = None,
    broker: OptionalBrokerOption = None,
    prefix: PrefixOption = DEFAULT_PREFIX,
) -> None:
    """Save a model as a file, for `evaluate` or `--model`."""
    from coefficients.model.file import model_files
    from scorer.io.output import check_writable, write_together
    from scorer.learning.lineage import find

    check_writable(out)
    with _lineage(broker, prefix, data) as lineage:
        model = find(lineage.archive, version) if version else lineage.serving()
        write_together(model_files(lineage.archive.with_patients(model), out))
    print(f"wrote {model.version} to {out}")

"""Imported once by the process from which test servers are forked, so that each starts in a moment."""

import os
import sys

import scorer.server.service
import scorer.ward.page  # noqa: F401
from coefficients.model.file import load_model
from scorer.cli.main import main
from scorer.rows.scoring import plan_for
from scorer.server import background, scoring
from scorer.store import store
from scorer.worker import store_driver

scoring.warm_up(plan_for(load_model()), load_model())


def run(arguments, folder):
    """`msofa run`, which checkpoints and packs so often that a short life meets both."""
    scoring.warm_up = lambda *_: None
    store_driver._CHECKPOINT_SECONDS = background._PACK_SECONDS = 0.1
    store._EVENTS_PER_PACK, store._ROWS_PER_PACK = 200, 50
    for descriptor, name in ((1, "out"), (2, "log")):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_APPEND | os.O_CREAT), descriptor)
    sys.argv = ["msofa", *arguments]
    main()

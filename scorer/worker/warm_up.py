"""Loading the engine's compiled code before the first patient's event has to wait for it."""

import numpy as np
import orjson

from coefficients.model.model import Model
from scorer.events.messages import decode
from scorer.io import json
from scorer.rows.scoring import with_risk
from windows.catalogue import CATALOGUE
from windows.live.stream_state import StreamState
from windows.plan import Plan


def warm_up(plan: Plan, model: Model) -> None:
    """Score a made-up stay, long enough to be trimmed, in a census that is then thrown away."""
    messages = [
        orjson.dumps(
            {
                "stay_id": "warm-up",
                "time": f"2000-01-{day:02}T00:00:00Z",
                "code": name,
                "value": variable.range[1] if variable.range else next(iter(variable.words), None),
                "unit": variable.unit,
            }
        )
        for day in range(1, 5)
        for name, variable in CATALOGUE.items()
        if name in plan.codes and name != "discharge"
    ]
    events = decode(messages, None).events
    census = StreamState(plan, clock="event")
    census.accept(events, np.zeros(len(events), np.int64), events.time)
    for update in census.flush():
        json.encode(with_risk(update.rows, model))
    census.advance(0, int(events.time.max()))
    census.confirm(0)
    census.restore(0, [census.save(0).data or b""])

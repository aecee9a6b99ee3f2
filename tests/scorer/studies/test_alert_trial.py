import pytest

from coefficients.model.file import load_model
from scorer.alerts.history import hour_of
from scorer.io.json import encode
from scorer.io.options import ReadOptions
from scorer.rows.risk_row import read_row
from scorer.rows.scoring import plan_for, scored_rows
from scorer.sources import read_source
from scorer.studies.alert_trial import past_stays


@pytest.mark.parametrize(("model", "scores"), [("msofa", ""), ("plus", "saps2,qsofa")])
def test_a_table_gives_the_hours_that_the_live_records_give(data, model, scores):
    def comparable(hour):
        return hour._replace(inputs=[repr(value + 0.0) for value in hour.inputs])

    plan = plan_for(loaded := load_model(model), scores=scores)
    source = read_source(data("mimic-iv-demo"), ReadOptions(codes=plan.codes))
    rows = next(scored_rows(source.parts(), plan, loaded)).slice(0, 3000)
    live = [hour_of(*read_row(record[:-1] + b',"revision":0}')) for record in encode(rows)]
    stays = list(past_stays(rows))
    assert [comparable(hour) for stay in stays for hour in stay.hours] == list(map(comparable, live))
    assert [stay.stay_id for stay in stays] == rows["stay_id"].unique().to_pylist()

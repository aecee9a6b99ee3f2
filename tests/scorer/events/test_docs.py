import re

import pytest
import typer.main

import scorer
from scorer.cli.main import app
from scorer.events.messages import decode
from tests.scorer.events.code_table import PAGE, page_in_step
from tests.scorer.events.sample import CLEAN


def test_the_table_of_codes_is_the_catalogue():
    assert PAGE.read_text("utf-8") == page_in_step(), "run python -m tests.scorer.events.code_table"


def test_the_example_events_are_accepted():
    examples = re.findall(rb'^\{"stay_id".*', PAGE.read_bytes(), re.MULTILINE)
    assert len(decode(examples, None).events) == len(examples) > 0


@pytest.mark.filterwarnings("ignore:.*never yields")
def test_every_field_of_a_row_is_described():
    page = PAGE.with_name("rows.md").read_text("utf-8")
    assert [name for name in scorer.score(CLEAN) if f"`{name}`" not in page] == []


def test_every_option_of_score_is_described():
    page, commands = PAGE.with_name("commands.md").read_text("utf-8"), typer.main.get_command(app).commands
    options = [option.opts[0] for option in commands["score"].params[1:]]
    assert [name for name in options if f"`{name}" not in page] == []

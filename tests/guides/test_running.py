"""A guide that is wrong must fail its test."""

import pytest

from tests.guides.running import following


def follow(folder, text, **options):
    (folder / "guide.md").write_text(text)
    with following(folder / "guide.md", folder, **options) as steps:
        return [step.output for step in steps]


def test_the_blocks_share_a_shell(tmp_path):
    page = "```sh\nbed=PORT\n```\n```sh not-run\nfalse\n```\n"
    page += "```sh\necho bed $bed A\n```\n\n```text\nbed … A\n```"
    assert follow(tmp_path, page, replacing={"PORT": 7}) == ["", "bed 7 A\n"]


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ("```sh\nfalse | cat\ntrue\n```\n", "exited with 1"),
        ("```sh\necho 2\n```\n```text\n3\n```\n", "the guide shows '3'"),
        ("Only prose.\n", "no commands"),
    ],
)
def test_a_failing_command_or_another_output_fails(tmp_path, page, cause):
    with pytest.raises(AssertionError, match=cause):
        follow(tmp_path, page)

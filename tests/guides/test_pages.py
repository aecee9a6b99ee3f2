"""The README and the docs lead where they say."""

import re

import pytest
import typer

from scorer.cli.main import app
from tests.guides.running import DOCS

PAGES = [DOCS.parent / "README.md", DOCS.parent / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)$", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page):
    assert [link for link in links(page) if not resolves(page, link)] == []


def test_the_readme_links_every_page():
    assert {f"docs/{page.name}" for page in DOCS.glob("*.md")} - set(links(PAGES[0])) == set()


def test_each_command_links_its_page():
    linked = re.findall(r"(?m)^\| \[`(\w+)`\]\(", (DOCS / "commands.md").read_text())
    assert set(linked) == set(typer.main.get_command(app).commands)


def test_each_step_of_the_architecture_page_can_be_found_by_its_name():
    page = (DOCS / "architecture.md").read_text()
    steps = re.findall(r"`([\w/]+\.py)`: `([\w.]+)`", page)
    assert len(steps) > 10
    for file, name in steps:
        source = (DOCS.parent / file).read_text()
        assert all(re.search(rf"(class|def) {part}\b", source) for part in name.split(".")), (file, name)
    for path in re.findall(r"`((?:scorer|windows|coefficients|tests)/[\w/.-]*)`", page):
        assert (DOCS.parent / path).exists(), path

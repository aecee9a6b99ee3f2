"""The page as people use it: its words, and on a phone, by keyboard and on paper."""

import re

import pytest
from playwright.sync_api import expect

from scorer.vocabulary.alert_limits import AlertLimits
from tests.scorer.ward.building import names, row, scored_stay
from tests.scorer.ward.test_browser import beds, stay

UNCOVERED = """(node) => {
  const { top, bottom, left } = node.getBoundingClientRect();
  return [top + 2, bottom - 2].every((down) => node.contains(document.elementFromPoint(left + 5, down)));
}"""


def crowd(count=80):
    return [row(f"S{number}", risk=0.19 - number / 1000) for number in range(count)]


def test_points_never_seem_to_contradict_their_values_and_open_into_readings(tab, stored):
    charted = [(0, "map", 65, "mmHg"), (0, "creatinine", 0.9, "mg/dL"), (0, "bilirubin", 20, "umol/L")]
    charted += [(0, "gcs_eye", 4), (0, "gcs_motor", 6), (0, "gcs_verbal", "intubated")]
    charted += [(0, "platelets", 99.97, "10^3/uL"), (2, "platelets", 120, "10^3/uL"), (2, "urine", 16, "mL")]
    *earlier, newest = scored_stay(stored, [*charted, (2.5, "norepinephrine", 0.5, "ug/kg/min")])
    stored.publish(*earlier, newest | {"drivers": [{"variable": "pao2", "share": 0.52}]})
    tab.goto(stored.start())
    expect(tab.locator("a.stay .organ")).to_have_text(
        [
            "?not measured",
            "2Plt 99.9",
            "1Bili 20 µM",
            "1MAP 65Norepi 0.5*",
            "0GCS 15charted 11*",
            "0Creat 0.9Urine 192*",
        ]
    )
    tab.click("a.stay")
    organs = tab.locator("#organs tbody tr")
    expect(organs.nth(1)).to_have_text(re.compile(r"Clotting2Platelets 99.9 10³/µL at .*\d\d:00Plt 120"))
    expect(organs.nth(3)).to_contain_text("a drug counts once it has run for 60 minutes")
    expect(tab.locator("#hours tbody tr").first).to_contain_text("1 MAP 65, Norepi 0.5*")
    expect(tab.locator("#drivers")).to_contain_text("PaO₂ not measured")
    tab.get_by_role("button", name="Clotting").click()
    expect(tab.locator("dialog td:nth-child(3)")).to_have_text(["99.97 10^3/uL", "120 10^3/uL"])
    tab.go_back()
    expect(tab.locator("dialog")).to_be_hidden()


def test_a_crash_is_named_and_listed_first_and_a_death_ends_its_marks(tab, stored):
    before = [row(hour=hour, unmeasured=["respiration"], pf_ratio=None) for hour in range(3)]
    crash = {"respiration": 4, "pf_ratio": 55, "risk": 0.15}
    stored.publish(*before, row(hour=3, **crash), row("under", risk=0.298), row("over", risk=0.3))
    url = stored.start(AlertLimits(high_risk=0.3, rules=("sofa_rise",)))
    tab.goto(url)
    expect(tab.locator("a.stay .risk")).to_have_text(["15%", "30%high", "29%"])
    expect(stay(tab, "A")).to_contain_text(re.compile("Alert this hour.*Rising.*Lungs 4, newly measured"))
    stay(tab, "A").click()
    expect(tab).to_have_title("Bed A-bed · Stay A · msofa")
    expect(tab.locator(".chart .curve")).to_have_attribute("d", re.compile("^M[^M]+$"))
    stored.publish(row(hour=4, **crash | {"risk": 0.78}, discharged=True, outcome="dead"))
    expect(tab.locator(".overview")).to_contain_text("Died in the ICU")
    expect(tab.locator(".overview")).not_to_contain_text(re.compile("%|Rising|▲"))


def test_a_long_stay_is_shown_whole_or_says_where_it_stops(tab, stored):
    saps2 = {"saps2": 82, "saps2_risk": 0.94, "saps2_complete": True}
    stored.publish(*(row(hour=hour, closed=True, **saps2) for hour in range(171)))
    tab.goto(f"{stored.start(store=None)}#stay=A")
    expect(tab.locator("#course")).to_contain_text(
        re.compile("the 3 hours before .* are not shown. Without a store")
    )
    expect(tab.locator("#scores td").first).to_have_text("SAPS II, first 24 h of the stay")
    tab.goto(f"{stored.start()}#stay=A")
    tab.click("[data-key=all]")
    expect(tab.locator("#hours tbody tr")).to_have_count(171)
    expect(tab.locator("#course .notice")).to_have_count(0)
    stored.publish(row(hour=160, revision=2, closed=True, risk=0.2, **saps2))
    expect(tab.locator("#hours tr:has(.flag.support)")).to_have_text(re.compile("^160.*It read: risk 5%$"))


def test_search_finds_beds_as_people_type_them_and_names_stay_out_of_the_history(tab, stored):
    places = {"a": "12", "b": "2-05", "c": "1-02", "d": "2", "e": "2"}
    stored.publish(
        *(row(name, bed=bed, risk=0.1 - at / 100) for at, (name, bed) in enumerate(places.items()))
    )
    stored.publish(row("f", bed="2", ward="South", risk=0.01))
    known = {"b": ("0047110", "Müller", "<b>Anna</b>")}
    tab.goto(stored.start(identify=names(known)))
    expect(stay(tab, "b")).to_contain_text("Müller, <b>Anna</b>0047110")
    expect(tab.locator("a.stay", has_text="2 patients in this bed")).to_have_count(2)
    tab.fill("#find", "2")
    expect(beds(tab)).to_have_text(["2", "2", "2", "1-02", "2-05", "12"])
    for typed in ("Bed 2-05", "2/5", "north 2-05", "47110", "anna muller"):
        tab.fill("#find", "nobody")
        expect(beds(tab)).to_have_count(0)
        tab.fill("#find", typed)
        expect(beds(tab)).to_have_text(["2-05"])
    tab.select_option("#ward", "South")
    expect(tab).to_have_title("South · msofa")
    tab.get_by_text("The chosen ward or filter hides 1 match.").click()
    stay(tab, "b").click()
    expect(tab.locator("h2")).to_contain_text("Müller")
    assert (tab.url.partition("#")[2], tab.title()) == ("stay=b", "Bed 2-05 · Stay b · msofa")
    tab.get_by_text("Hide names").click()
    expect(tab.locator("h2")).to_have_text("Bed 2-05")


def test_the_keyboard_keeps_its_place(tab, stored):
    stored.publish(*crowd())
    tab.set_viewport_size({"width": 1000, "height": 600})
    tab.goto(stored.start())
    stay(tab, "S36").focus()
    for _ in range(6):
        tab.keyboard.press("Shift+Tab")
    assert stay(tab, "S30").evaluate(UNCOVERED)
    stored.publish(row("S30", revision=2, risk=0.001))
    expect(stay(tab, "S30")).to_contain_text("<1%")
    expect(stay(tab, "S30")).to_be_focused()
    stay(tab, "S70").focus()
    stored.publish(row("S70", revision=2, discharged=True))
    expect(stay(tab, "S71")).to_be_focused()
    scrolled = tab.evaluate("scrollY")
    tab.keyboard.press("Enter")
    tab.locator("[data-key=liver]").focus()
    stored.publish(row("S71", 1, risk=0.119, liver=1))
    expect(tab.locator("#hours tbody tr")).to_have_count(2)
    expect(tab.locator("[data-key=liver]")).to_be_focused()
    tab.go_back()
    expect(stay(tab, "S71")).to_be_focused()
    assert tab.evaluate("scrollY") == scrolled > 0


@pytest.mark.parametrize("size", [(390, 844), (844, 390)], ids=str)
def test_a_phone_keeps_the_warning_the_hour_and_the_stay_in_sight(tab, stored, size):
    missing = {"saps2": 40, "saps2_complete": True, "saps2_missing": ["bun", "sodium", "chronic_disease"]}
    stored.publish(
        *crowd(10), row("37093652", bed="2", ward="Medical and surgical intensive care " * 3, **missing)
    )
    tab.set_viewport_size({"width": size[0], "height": size[1]})
    tab.goto(stored.start(store=None))
    long_ward = stay(tab, "37093652")
    assert long_ward.locator(".id").evaluate("(id) => id.scrollWidth <= id.clientWidth")
    long_ward.click()
    expect(tab.locator("#scores td").last).to_be_visible()
    assert tab.locator("#scores td").last.bounding_box()["width"] > 150
    hour = tab.locator("#hours td").first
    hour.scroll_into_view_if_needed()
    tab.locator("#hours .scrolls").evaluate("(box) => box.scrollTo(999, 0)")
    expect(hour).to_be_in_viewport(ratio=0.9)
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    stored.stop()
    expect(tab.locator("#warning")).to_contain_text("NOT LIVE")
    assert tab.locator("#warning").evaluate(UNCOVERED)
    assert tab.locator("#warning").bounding_box()["height"] < 70
    tab.set_viewport_size({"width": size[1], "height": size[0]})
    expect(tab.locator(".chart")).to_have_attribute("viewBox", re.compile(f"^0 0 {size[1] - 56} "))


def test_paper_has_every_stay_in_the_order_of_beds(tab, stored):
    stored.publish(*(row(f"S{number}", bed=str(number), risk=number / 1000) for number in range(70)))
    tab.goto(stored.start())
    expect(beds(tab).first).to_have_text("69")
    tab.evaluate("addEventListener('beforeprint', () => (window.paper = document.body.cloneNode(true)))")
    assert tab.pdf().count(b"/Type /Page\n") > 2
    printed = tab.evaluate(
        "[...paper.querySelectorAll('#printed, a.stay bdi')].map((node) => node.textContent)"
    )
    assert printed[1:] == [str(number) for number in range(70)]
    assert printed[0].startswith("All wards · msofa · printed ")
    expect(beds(tab).first).to_have_text("69")

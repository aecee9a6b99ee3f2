import re
import time

from playwright.sync_api import expect

from scorer.rows.risk_row import ORGANS
from scorer.ward import api, feed
from scorer.ward.page import WardPage
from tests.scorer.ward.building import at, publisher, row, silent, withdrawal
from tests.support.kafka import idle_workers


def beds(tab):
    return tab.locator("a.stay .place bdi")


def stay(tab, stay_id):
    return tab.locator(f'a.stay[data-stay="{stay_id}"]')


def test_the_ward_follows_the_topic(tab, ward, publish):
    tab.goto(ward.url)
    expect(tab.locator("#empty")).to_have_text("No stay is being scored.")
    publish(row("A", risk=0.1), row("B", risk=0.2, sepsis3=True), row("C", risk=0.15, ward="South"))
    expect(beds(tab)).to_have_text(["B-bed", "C-bed", "A-bed"])
    expect(stay(tab, "B")).to_contain_text("Sepsis-3")
    expect(tab.locator("#test-data")).to_be_hidden()

    publish(row("A", 1, 5, risk=0.5), row("A", 1, 4, risk=0.01))
    expect(beds(tab)).to_have_text(["A-bed", "B-bed", "C-bed"])
    expect(stay(tab, "A")).to_contain_text(re.compile("50%high.*▲ from 10%.*Rising"))

    publish(withdrawal("A", 1, 6), row("B", 1, 2, discharged=True), row("D", test=True))
    expect(beds(tab)).to_have_text(["C-bed", "A-bed", "D-bed"])
    expect(tab.locator("#test-data")).to_contain_text("synthetic or replayed")

    tab.select_option("#ward", "South")
    expect(beds(tab)).to_have_text(["C-bed"])
    tab.reload()
    expect(beds(tab)).to_have_text(["C-bed"])


def test_what_is_not_known_does_not_look_well(tab, ward, publish):
    lapsed = {"unmeasured": ["liver", "renal"], "expired": ["liver"], "bilirubin": None}
    held = {"held": ["bilirubin", "urine"], "bilirubin_held": 7.5, "urine_held": 1700}
    publish(
        row("well"),
        silent("dead"),
        *(row("stale", hour, stale=True) for hour in range(2)),
        row("overdue", window_end=at(time.time() - 3600)),
        *(row("pulse", hour, unmeasured=list(ORGANS), sofa=None, risk=None) for hour in range(2)),
        row("uncovered", risk=None, renal=4),
        row("gaps", 0, liver=3, bilirubin=7.5),
        row("gaps", 2, **lapsed, **held, drivers=[{"variable": "bilirubin", "share": 1}]),
        row("unread", refused=["coagulation"], unmeasured=["coagulation"], lapsed=["norepinephrine"]),
        row("arrival", unmeasured=["cns"], gcs=3, not_counted=["gcs"], cns_value=None, cns_time=None),
        row("supported", unscored_support=True, cns_carried=True, gcs=3, cardiovascular=3, epinephrine=None),
    )
    tab.goto(ward.url)
    expect(tab.locator("a.stay").first).to_contain_text(re.compile("dead-bed.*No data"))
    expect(stay(tab, "dead").locator("b")).to_have_text(["dead-bed", *"????????"])
    expect(stay(tab, "stale")).to_contain_text("No data for 4 h+")
    expect(stay(tab, "stale")).not_to_contain_text("steady")
    expect(stay(tab, "pulse")).to_contain_text("No organ measured")
    expect(stay(tab, "pulse")).not_to_contain_text(re.compile("steady|not scored", re.IGNORECASE))
    expect(stay(tab, "uncovered")).to_contain_text("No risk")
    expect(stay(tab, "overdue")).to_contain_text("Not updated since")
    expect(stay(tab, "gaps").locator("[data-organ=liver]")).to_have_text("?was Bili 7.525 h ago")
    expect(stay(tab, "gaps").locator("[data-organ=renal]")).to_have_text("?not measured")
    expect(stay(tab, "supported")).to_contain_text(
        re.compile("Epi dose unknown.*carriedcharted 3.*not in SOFA")
    )
    expect(stay(tab, "unread").locator("[data-organ=coagulation]")).to_have_text("?in doubt")
    expect(stay(tab, "arrival").locator("[data-organ=cns]")).to_have_text("?not testablecharted 3*")
    expect(stay(tab, "unread")).to_contain_text(re.compile("Reading in doubt: .*Rate lapsed: norepinephrine"))
    expect(stay(tab, "well").locator(".flag, .unknown")).to_have_count(0)
    tab.click("[data-only=doubt]")
    expect(beds(tab)).to_have_text(["dead-bed", "pulse-bed", "overdue-bed", "stale-bed"])
    tab.goto(ward.url)
    expect(stay(tab, "gaps")).to_contain_text("1 held")
    stay(tab, "gaps").click()
    expect(tab.locator("body")).to_contain_text("the risk uses earlier values: Bilirubin 7.5.")
    expect(tab.locator("#drivers")).to_contain_text("Bilirubin 7.5 mg/dL (held)")


def test_a_stays_page_explains_its_risk_and_shows_any_published_score(tab, ward, publish):
    sick = {
        "renal": 3,
        "creatinine": 3.9,
        "risk": 0.42,
        "drivers": [{"variable": "creatinine", "share": 0.6}],
    }
    score = {"future": 51, "future_risk": 0.48, "future_missing": ["bun", "sodium"], "future_complete": False}
    publish(row(hour=0, closed=True), row(hour=1, **sick, **score, future_band="high"))
    tab.goto(ward.url)
    stay(tab, "A").click()
    expect(tab.locator("#organs")).to_contain_text("Kidneys3Creatinine 3.9 mg/dL, Urine 1800 mL/24 h")
    expect(tab.locator("#drivers")).to_contain_text(re.compile("3.9 mg/dL 60%.*m1 predicts death in the ICU"))
    expect(tab.locator("#scores td")).to_have_text(
        ["FUTURE", "51 (band high)", "48% for death", "not complete yet", "bun, sodium"]
    )
    risks = tab.locator("#hours td:nth-child(3)")
    expect(risks).to_have_text(["42%", "5%"])
    expect(tab.locator(".chart .curve")).to_have_attribute("d", re.compile("^M[^M]+L[^ML]+$"))

    publish(row(hour=0, revision=2, closed=True, risk=0.07, model="m0"))
    expect(risks).to_have_text(["42%", "7%"])
    expect(tab.locator(".chart .curve")).to_have_attribute("d", re.compile("^M[^M]+L[^ML]+$"))
    expect(tab.locator(".chart")).to_contain_text("new model")
    publish(row(hour=1, revision=3, discharged=True, outcome="alive"))
    expect(tab.locator(".overview")).to_contain_text("Left the ICU alive")


def test_markup_stays_text(tab, ward, publish):
    text = "\"'><img src=x onerror=document.title='run'></script>&amp;#/?%"
    words = {"ward": text, "bed": text, "model": text, "drivers": [{"variable": text, "share": 1}]}
    publish(row(text, **words, **{text: text, f"{text}_complete": True, f"{text}_missing": [text]}))
    tab.goto(ward.url)
    expect(beds(tab)).to_have_text([text])
    tab.select_option("#ward", text)
    expect(tab.locator("img")).to_have_count(0)
    tab.click("a.stay")
    expect(tab.locator("h2")).to_have_text(f"Bed {text}")
    expect(tab.locator("#drivers")).to_contain_text(f"Model {text}")
    expect(tab.locator("img")).to_have_count(0)
    assert tab.title() == f"Bed {text} · Stay {text} · msofa"


def test_a_lost_broker_or_server_is_shown_until_it_is_back(tab, embedded_broker, monkeypatch):
    kafka, warning = embedded_broker.kafka, tab.locator("#warning")
    publish = publisher(kafka)
    publish(row("A"), row("B"))
    with idle_workers(kafka), WardPage(kafka, 0) as ward, monkeypatch.context() as patch:
        tab.goto(ward.url)
        expect(beds(tab)).to_have_count(2)
        patch.setattr(feed, "PATIENCE_SECONDS", 0.5)
        embedded_broker.set_reachable(False)
        expect(warning).to_contain_text("cannot reach the feed")
        expect(tab.locator("main")).to_have_css("filter", "grayscale(1)")
        patch.undo()
        embedded_broker.set_reachable(True)
        ward.catch_up()
        expect(warning).to_be_hidden()
    expect(warning).to_contain_text("connection to the ward server is lost")
    publish(row("A", 1, discharged=True))
    with idle_workers(kafka), WardPage(kafka, int(ward.url.rpartition(":")[2])):
        expect(beds(tab)).to_have_text(["B-bed"])
        expect(warning).to_be_hidden()


def test_a_connection_that_falls_silent_counts_as_lost(tab, ward, publish, monkeypatch):
    monkeypatch.setattr(api, "_HEARTBEAT_SECONDS", 600)
    publish(row())
    tab.clock.install()
    tab.goto(ward.url)
    expect(tab.locator("#status")).to_contain_text("Live")
    tab.route("**/api/updates", lambda route: route.abort())
    tab.clock.run_for(7000)
    expect(tab.locator("#warning")).to_contain_text("NOT LIVE")


def assert_fits(tab):
    for width, height in [(768, 1024), (1180, 820), (1920, 1080)]:
        tab.set_viewport_size({"width": width, "height": height})
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_two_thousand_beds_fit_a_wall_screen_and_a_tablet(tab, ward, publish):
    publish(*(row(f"S{n}", risk=n / 2000, ward=f"Unit {n % 80}", sepsis3=True) for n in range(2000)))
    tab.goto(ward.url)
    expect(beds(tab).first).to_have_text("S1999-bed")
    expect(tab.locator("#more")).to_contain_text(re.compile(r"1,9\d\d more"))
    assert_fits(tab)
    drawn = beds(tab).count()
    assert drawn < 200
    beds(tab).last.scroll_into_view_if_needed()
    expect(beds(tab).nth(drawn)).to_have_text(f"S{1999 - drawn}-bed")
    tab.fill("#find", "s7-")
    expect(beds(tab)).to_have_text(["S7-bed"])
    tab.click("a.stay")
    expect(tab.locator(".chart")).to_be_visible()
    assert_fits(tab)

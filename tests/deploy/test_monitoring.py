"""The deployment's services with their tokens, scraped by a real Prometheus."""

import json
import re
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml
from playwright.sync_api import expect

from scorer.kafka.producer import EventProducer
from tests.deploy.stack import DEPLOY, ask, free_port, post_events, running
from tests.support.browser import browser
from tests.support.waiting import until

__all__ = ["browser"]

READINGS = [
    ("pao2", 70, "mmHg"),
    ("platelets", 90, "K/uL"),
    ("gcs", 12, ""),
    ("bilirubin", 2, "mg/dL"),
    ("creatinine", 2, "mg/dL"),
]
GRAFANA_VARIABLES = {"$ward": ".*", "$stay": "in-bed", "$__rate_interval": "1m"}


def event(code, value=None, stay_id="in-bed", time=None, **fields):
    return {"stay_id": stay_id, "time": time or datetime.now(UTC), "code": code, "value": value, **fields}


def ended_stays():
    """Enough synthetic deaths and survivors for the running AUROC and calibration."""
    admitted = datetime.now(UTC) - timedelta(hours=40)
    ended = admitted + timedelta(hours=26)
    for number in range(30):
        stay_id, outcome = f"ended-{number}", "dead" if number % 2 else "alive"
        yield event("admit", None, stay_id, admitted)
        yield event("gcs", 15 - number % 7 - 3 * (number % 2), stay_id, admitted + timedelta(hours=12))
        yield event("discharge", outcome, stay_id, ended)
        yield event("hospital_outcome", outcome, stay_id, ended)


@pytest.fixture(scope="module")
def services(compose, broker, tmp_path_factory):
    with running(compose, broker.kafka, tmp_path_factory.mktemp("state"), tokens=True) as started:
        post_events(started["gateway"], ended_stays())
        post_events(started["gateway"], [event("admit", ward="North", bed="7"), event("map", 60)])
        post_events(started["gateway"], [event(code, value, unit=unit) for code, value, unit in READINGS])
        post_events(started["gateway"], [event("admit", None, "silent-test", test=True)])
        with EventProducer(broker.kafka) as producer:
            producer.publish(["in-bed"], [b"not an event"])
        yield started


@pytest.fixture(scope="module")
def prometheus(services, compose, tool, tmp_path_factory):
    """The shipped configuration, but for addresses, paths and its pace."""
    config = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "1s"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    for job in config["scrape_configs"]:
        job.pop("dns_sd_configs", None)
        job["static_configs"] = [{"targets": [services[job["job_name"].removeprefix("msofa-")].url[7:]]}]
        secret = Path(job["authorization"]["credentials_file"]).name
        assert secret in {one["source"] for one in compose["services"]["prometheus"]["secrets"]}
        job["authorization"]["credentials_file"] = compose["secrets"][secret]["file"]
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    options = [
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}",
        f"--web.listen-address={address}",
    ]
    with subprocess.Popen([tool("prometheus"), *options]) as process:
        try:
            until(lambda: ask(f"http://{address}/-/ready")[0] == 200)
            yield f"http://{address}/api/v1"
        finally:
            process.kill()


def values(prometheus, query):
    status, answer = ask(f"{prometheus}/query?{urlencode({'query': query})}")
    assert status == 200, f"{query}: {answer}"
    return [one["value"][1] for one in json.loads(answer)["data"]["result"] if one["value"][1] != "NaN"]


def dashboard_queries():
    (source,) = yaml.safe_load((DEPLOY / "grafana/provisioning/datasources/prometheus.yaml").read_text())[
        "datasources"
    ]
    for path in (DEPLOY / "grafana" / "dashboards").iterdir():
        text = path.read_text()
        for name, value in GRAFANA_VARIABLES.items():
            text = text.replace(name, value)
        dashboard = json.loads(text)
        for variable in dashboard["templating"]["list"]:
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            yield f"{series} unless on ({label}) vector(0)"
        for panel in dashboard["panels"]:
            assert panel["datasource"]["uid"] == source["uid"]
            yield from (target["expr"] for target in panel["targets"])


def test_every_dashboard_query_and_every_rules_metric_has_data(services, prometheus):
    rules = (DEPLOY / "prometheus" / "alerts.yml").read_text()
    unanswered = {*dashboard_queries(), *re.findall(r"\bmsofa_\w+", rules), "msofa:patient"}
    assert len(unanswered) > 50

    def answered():
        post_events(services["gateway"], [event("map", 61)])  # rates need traffic between two scrapes
        unanswered.difference_update([query for query in unanswered if values(prometheus, query)])
        return not unanswered

    try:
        until(answered, 60)
    finally:
        assert not unanswered, "no data for:\n" + "\n".join(sorted(unanswered))
    assert values(prometheus, "count(msofa:patient)") == ["1"], "test stays must raise no alert"
    groups = json.loads(ask(f"{prometheus}/rules")[1])["data"]["groups"]
    assert [rule for group in groups for rule in group["rules"] if rule["health"] == "err"] == []


def test_only_its_own_token_opens_a_service(services):
    paths = {
        "worker": ["/metrics"],
        "gateway": ["/metrics", "/unmapped"],
        "ward": ["/", "/api/stays", "/api/stays/in-bed", "/api/stays/in-bed/fhir", "/api/updates"],
    }
    for name, service in services.items():
        wrong = [None, *(other.token for other in services.values() if other is not service)]
        assert {ask(service.url + path, token)[0] for path in paths[name] for token in wrong} == {401}
        assert ask(service.url + paths[name][0], service.token)[0] == 200
        assert [ask(service.url + probe) for probe in ("/healthz", "/readyz")] == [(200, "ok\n")] * 2
    assert {ask(services["gateway"].url + path, body=b"{}")[0] for path in ("/events", "/fhir")} == {401}


def test_a_browser_signs_in_to_the_ward_with_the_token(services, browser):
    ward = services["ward"]
    with browser.new_context(http_credentials={"username": "nurse", "password": ward.token}) as context:
        page = context.new_page()
        page.goto(ward.url)
        page.click("[data-stay=in-bed]")
        expect(page.locator("#organs")).to_contain_text("MAP 6")

"""The deployment's services with their tokens, watched by a real Prometheus and Alertmanager."""

import json
import re
import subprocess
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml
from playwright.sync_api import expect

from scorer.kafka.producer import EventProducer
from scorer.sending.sender import SenderMetrics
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
        admit = event("admit", time=datetime.now(UTC) - timedelta(hours=2), ward="North", bed="7")
        post_events(started["gateway"], [admit, event("map", 60)])
        post_events(started["gateway"], [event(code, value, unit=unit) for code, value, unit in READINGS])
        post_events(started["gateway"], [event("admit", None, "silent-test", test=True)])
        with EventProducer(broker.kafka) as producer:
            producer.publish(["in-bed"], [b"not an event"])
        yield started


class Server:
    """Prometheus or Alertmanager, as a process."""

    def __init__(self, command, **headers):
        address = f"127.0.0.1:{free_port()}"
        self.command = [*command, f"--web.listen-address={address}"]
        self.address, self.headers = address, headers

    def ask(self, path):
        return ask(f"http://{self.address}{path}", **self.headers)

    def __enter__(self, *options):
        self.process = subprocess.Popen([*self.command, *options])
        try:
            until(lambda: self.ask("/-/ready")[0] == 200)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        self.process.wait(60)

    def restart(self, *options):
        self.__exit__()
        self.__enter__(*options)


@pytest.fixture(scope="module")
def pager():
    """A webhook, whose `pages` are the notifications that it got."""

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            server.pages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server, ThreadPoolExecutor(1) as thread:
        server.pages = []
        thread.submit(server.serve_forever, 0.05)
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def alertmanager(compose, pager, tool, tmp_path_factory):
    """The shipped routes and options, with the pager as the ward's receiver."""
    config = yaml.safe_load((DEPLOY / "alertmanager" / "alertmanager.yml").read_text())
    (ward,) = (receiver for receiver in config["receivers"] if receiver["name"] == "ward")
    ward["webhook_configs"] = [{"url": f"http://127.0.0.1:{pager.server_port}", "send_resolved": False}]
    folder, service = tmp_path_factory.mktemp("alertmanager"), compose["services"]["alertmanager"]
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
    (secret,) = (one["source"] for one in service["secrets"])
    paths = {
        "=/etc/alertmanager": f"={folder}",
        "=/alertmanager": f"={folder}",
        f"=/run/secrets/{secret}": "=" + compose["secrets"][secret]["file"],
    }
    options = [re.sub("|".join(paths), lambda path: paths[path[0]], option) for option in service["command"]]
    login = b64encode(b"msofa:" + Path(compose["secrets"]["alertmanager_password"]["file"]).read_bytes())
    with Server(
        [tool("prometheus-alertmanager"), *options], Authorization=f"Basic {login.decode()}"
    ) as server:
        yield server


@pytest.fixture(scope="module")
def prometheus(services, alertmanager, compose, tool, tmp_path_factory):
    """The shipped configuration, but for addresses, paths and its pace."""
    config = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "1s"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]

    def outside(path):
        assert Path(path).name in {one["source"] for one in compose["services"]["prometheus"]["secrets"]}
        return compose["secrets"][Path(path).name]["file"]

    for job in config["scrape_configs"]:
        job.pop("dns_sd_configs", None)
        job["static_configs"] = [{"targets": [services[job["job_name"].removeprefix("msofa-")].url[7:]]}]
        job["authorization"]["credentials_file"] = outside(job["authorization"]["credentials_file"])
    (target,) = config["alerting"]["alertmanagers"]
    target["static_configs"] = [{"targets": [alertmanager.address]}]
    target["basic_auth"]["password_file"] = outside(target["basic_auth"]["password_file"])
    folder = tmp_path_factory.mktemp("prometheus")
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    options = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}"]
    with Server([tool("prometheus"), *options]) as server:
        yield server


def values(prometheus, query):
    status, answer = prometheus.ask(f"/api/v1/query?{urlencode({'query': query})}")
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
    # No sender runs here.
    unanswered -= {"msofa_send_losses", *(metric.name for metric in SenderMetrics([]).collect())}

    def answered():
        post_events(services["gateway"], [event("map", 61)])  # rates need traffic between two scrapes
        unanswered.difference_update([query for query in unanswered if values(prometheus, query)])
        return not unanswered

    try:
        until(answered, 60)
    finally:
        assert not unanswered, "no data for:\n" + "\n".join(sorted(unanswered))
    assert values(prometheus, "count(msofa:patient)") == ["1"], "test stays must raise no alert"
    groups = json.loads(prometheus.ask("/api/v1/rules")[1])["data"]["groups"]
    assert [rule for group in groups for rule in group["rules"] if rule["health"] == "err"] == []


def test_a_crash_pages_once_through_restarts_and_a_test_stay_never(services, prometheus, alertmanager, pager):
    def crash(stay_id, **fields):
        earlier = datetime.now(UTC) - timedelta(hours=3)
        admit = event("admit", None, stay_id, earlier, ward="South", bed='2 "<b>', **fields)
        readings = [("map", 80, "mmHg"), ("ventilation", "invasive", ""), ("fio2", 100, "%")]
        before = [event(code, value, stay_id, earlier, unit=unit) for code, value, unit in readings]
        post_events(services["gateway"], [admit, *before, event("pao2", 55, stay_id, unit="mmHg")])

    def paged():
        return [
            page["groupLabels"]["stay_id"] for page in pager.pages if page["commonLabels"]["ward"] == "South"
        ]

    until(lambda: alertmanager.address in prometheus.ask("/api/v1/alertmanagers")[1])
    crash("simulated", test=True)
    crash("first")
    until(paged)
    (page,) = (page for page in pager.pages if page["groupLabels"]["stay_id"] == "first")
    assert page["commonAnnotations"]["summary"].startswith('South bed 2 "<b>: Lungs 4, newly measured; Risk')

    alertmanager.restart()
    prometheus.restart("--rules.alert.resend-delay=1s")
    until(lambda: '"first"' in alertmanager.ask("/api/v2/alerts")[1])
    crash("second")
    until(lambda: "second" in paged())
    assert paged() == ["first", "second"]
    assert ask(f"http://{alertmanager.address}/api/v2/alerts")[0] == 401


def test_only_its_own_token_opens_a_service(services):
    paths = {
        "worker": ["/metrics"],
        "gateway": ["/metrics", "/unmapped"],
        "ward": [
            "/",
            "/metrics",
            "/api/stays",
            "/api/stays/in-bed",
            "/api/stays/in-bed/fhir",
            "/api/updates",
        ],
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

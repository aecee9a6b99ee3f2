import re
import shutil
from importlib.metadata import version
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from typer.main import get_command

from scorer.cli.main import app
from scorer.kafka.settings import Security
from tests.deploy.stack import DEPLOY, OURS, output_of, settings_of

SECRET_SETTINGS = ("MSOFA_KAFKA_", "MSOFA_TOKEN_FILE")


@pytest.fixture(scope="module")
def manifests(tool):
    return list(yaml.safe_load_all(output_of(tool("kustomize"), "build", DEPLOY / "kubernetes")))


def variables_of(*commands):
    known = get_command(app).commands
    return {option.envvar for command in commands for option in known[command].params}


def test_compose_sets_only_what_the_commands_read(compose, monkeypatch):
    for name in OURS:
        service = compose["services"][name]
        assert service["image"] == f"msofa:{version('msofa')}"
        given = {key for key in service["environment"] if not key.startswith(SECRET_SETTINGS)}
        assert given <= variables_of(*service["command"])
        for key, value in settings_of(compose, name).items():
            monkeypatch.setenv(key, value)
        security = Security.from_environment()
        assert security.protocol == "SASL_PLAINTEXT"
        jaas = Path(compose["secrets"]["kafka_jaas"]["file"]).read_text()
        assert f'user_{security.username}="{security.password}"' in jaas


def test_whatever_compose_opens_beyond_loopback_asks_for_a_password(compose):
    services = compose["services"]
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert published.keys() == {"ward", "gateway", "prometheus", "alertmanager"}
    assert {port["host_ip"] for ports in published.values() for port in ports} == {"127.0.0.1"}
    assert [port["target"] for port in published["prometheus"]] == [3000]
    assert services["grafana"]["network_mode"] == "service:prometheus"
    assert "--web.listen-address=127.0.0.1:9090" in services["prometheus"]["command"]
    assert Path(settings_of(compose, "grafana")["GF_SECURITY_ADMIN_PASSWORD__FILE"]).is_file()
    kafka = services["kafka"]["environment"]
    protocols = dict(pair.split(":") for pair in kafka["KAFKA_LISTENER_SECURITY_PROTOCOL_MAP"].split(","))
    for listener in kafka["KAFKA_LISTENERS"].split(","):
        name, address = listener.split("://")
        assert address.startswith("127.0.0.1:") or protocols[name].startswith("SASL")


def test_every_site_gets_passwords_of_its_own_and_keeps_them(tmp_path):
    def secrets(site):
        site.mkdir(exist_ok=True)
        output_of(shutil.copy(DEPLOY / "make-secrets", site))
        assert (site / "secrets").stat().st_mode & 0o077 == 0
        return {path.read_text() for path in (site / "secrets").iterdir()}

    first, second = secrets(tmp_path / "one"), secrets(tmp_path / "two")
    assert len(first | second) == 16
    assert min(map(len, first)) >= 32
    assert secrets(tmp_path / "one") == first


def test_the_manifests_follow_kubernetes_schemas(manifests):
    for manifest in manifests:
        kubernetes_validate.validate(manifest, "1.33", strict=True)
    assert "Secret" not in {manifest["kind"] for manifest in manifests}


def test_every_pod_is_probed_limited_and_unprivileged(manifests):
    pods = [one["spec"]["template"]["spec"] for one in manifests if one["kind"] == "Deployment"]
    assert len(pods) == len(OURS)
    for pod in pods:
        (container,) = pod["containers"]
        command, *options = container["args"]
        parsed = get_command(app).commands[command].make_context(command, [*options, "--broker", "unused"])
        assert {"name": "http", "containerPort": parsed.params["port"]} in container["ports"]
        assert container["image"].endswith(f":{version('msofa')}")
        assert {"startupProbe", "livenessProbe", "readinessProbe"} <= container.keys()
        assert container["resources"]["limits"].keys() == {"cpu", "memory"}
        assert pod["securityContext"]["runAsNonRoot"]
        assert {mount["name"] for mount in container["volumeMounts"]} == {
            one["name"] for one in pod["volumes"]
        }
    (settings,) = (one["data"] for one in manifests if one["kind"] == "ConfigMap")
    assert {key for key in settings if not key.startswith(SECRET_SETTINGS)} <= variables_of("gateway")


def test_the_alert_rules_pass_their_tests(tool):
    assert "SUCCESS" in output_of(
        tool("promtool"), "test", "rules", Path(__file__).with_name("alerts_test.yml")
    )


def test_every_alert_is_tested_and_explained():
    rules = (DEPLOY / "prometheus" / "alerts.yml").read_text()
    alerts = set(re.findall(r"alert: (\w+)", rules))
    tests = Path(__file__).with_name("alerts_test.yml").read_text()
    assert set(re.findall(r'ALERTS\{alertname="(\w+)"', tests)) == alerts
    assert set(re.findall(r"Msofa[A-Z]\w+", (DEPLOY.parent / "docs" / "alerts.md").read_text())) == alerts

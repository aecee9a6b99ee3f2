import shutil

from tests.deploy.stack import DEPLOY, free_port
from tests.guides.running import following


def test_from_an_hl7_archive_to_a_durable_ward_and_the_record(require, tmp_path):
    for tool in ("curl", "jq", "prometheus"):
        require(shutil.which(tool), tool)
    shutil.copy(DEPLOY / "prometheus" / "alerts.yml", tmp_path)
    ports = {port: free_port() for port in ("2575", "6661", "8000", "8080", "8081", "9090")}
    with following("guide-integration.md", tmp_path, replacing=ports, seconds=240) as steps:
        assert sum(bool(step.shown) for step in steps) == 5
        assert not any("0048213" in log.read_text() for log in tmp_path.glob("*.log"))

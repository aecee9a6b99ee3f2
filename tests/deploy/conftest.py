import json
import shutil

import pytest

from scorer.kafka.embedded import EmbeddedBroker
from tests.deploy.stack import DEPLOY, clean_environment, output_of


@pytest.fixture(scope="session")
def tool(require):
    return lambda name: require(shutil.which(name), f"{name}, which .ci/install-tools installs")


@pytest.fixture(scope="session")
def compose(tool, tmp_path_factory):
    """The Compose file as docker-compose reads it, in a copy of deploy/ with secrets of its own."""
    copy = tmp_path_factory.mktemp("site") / "deploy"
    shutil.copytree(DEPLOY, copy, ignore=shutil.ignore_patterns("secrets", ".env"))
    output_of(copy / "make-secrets")
    command = [tool("docker-compose"), "config", "--format", "json"]
    return json.loads(output_of(*command, cwd=copy, env=clean_environment()))


@pytest.fixture(scope="module")
def broker():
    with EmbeddedBroker() as embedded:
        yield embedded

import os
import re
import shutil
import sys

from tests.deploy.stack import DEPLOY, clean_environment, output_of


def test_the_images_install_steps_give_a_working_command(require, tmp_path):
    """The build stage's COPY and RUN lines, in an empty folder and with a bare Python."""
    require(os.environ.get("MSOFA_TEST_EVERYTHING"), "MSOFA_TEST_EVERYTHING=1, as it downloads packages")
    base, source, installed = tmp_path / "base", tmp_path / "src", tmp_path / "opt"
    source.mkdir()
    output_of(sys.executable, "-m", "venv", base)
    environment = {
        name: value
        for name, value in clean_environment().items()
        if name not in ("VIRTUAL_ENV", "PYTHONPATH")
    }
    environment["PATH"] = f"{base}/bin:/usr/bin:/bin"
    allowed = (DEPLOY / "Dockerfile.dockerignore").read_text().split()

    _, build, final = re.split(r"^FROM .*$", (DEPLOY / "Dockerfile").read_text(), flags=re.MULTILINE)
    for instruction, rest in re.findall(r"^(COPY|RUN) (.*)$", build, re.MULTILINE):
        if instruction == "RUN":
            output_of("sh", "-c", rest.replace("/opt/msofa", str(installed)), cwd=source, env=environment)
            continue
        *names, target = rest.split()
        for name in names:
            assert f"!{name}" in allowed
            if (DEPLOY.parent / name).is_dir():
                shutil.copytree(
                    DEPLOY.parent / name, source / target, ignore=shutil.ignore_patterns("__pycache__")
                )
            else:
                shutil.copy(DEPLOY.parent / name, source / target)
    assert "\nUSER 10001" in final

    # Only the installed files reach the final image.
    shutil.rmtree(source)
    shutil.rmtree(base)
    demo = ["demo", "--beds", "1", "--hours", "0", "--port", "0", "--ward-port", "0"]
    assert "1-01" in output_of(installed / "bin" / "msofa", *demo, cwd=tmp_path, env=environment)
    gateway = "import scorer.gateway.service, scorer.vocabulary.codes as codes; codes.CodeMap(None, [])"
    output_of(installed / "bin" / "python", "-c", gateway, cwd=tmp_path, env=environment)
    assert list(installed.glob("lib/*/site-packages/scorer/ward/static/index.html"))

"""Follows a guide as its reader would: the page's `sh` blocks, in order, in one shell.

A `text` block right after one shows its output: each line must be printed, with `…` for any text.
A block that opens with ```` ```sh not-run ```` is left out.
A guide that starts no server can run in this process instead.
"""

import io
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import chdir, contextmanager, redirect_stdout, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

from tests.support.paths import ROOT

DOCS = ROOT / "docs"
_STEP = re.compile(r"^```sh\n(.*?)^```\n(?:\s*^```text\n(.*?)^```$)?", re.MULTILINE | re.DOTALL)


class Step(NamedTuple):
    commands: str
    shown: str
    output: str  # stdout and stderr


def _check_shown(step):
    for line in filter(str.strip, step.shown.splitlines()):
        pattern = ".*".join(map(re.escape, line.strip().split("…")))
        assert re.search(pattern, step.output), f"the guide shows {line!r}, but got:\n{step.output}"


def _run_line(line, msofa):
    program, *arguments = shlex.split(line, comments=True)
    if program == "msofa":
        done = msofa(*arguments)
        return done.out + done.err
    if program == "export":
        os.environ.update(argument.split("=") for argument in arguments)
    else:
        subprocess.run([program, *arguments], check=True)
    return ""


def following_in_process(page, folder, msofa=None):
    """Runs the page's `python` blocks, and returns the names that they define.

    With the fixture `msofa` it also runs the `sh` blocks, which must be one plain command a line.
    """
    pattern = _STEP.pattern.replace("```sh", "```(python|sh)" if msofa else "```(python)")
    names, blocks = {}, re.findall(pattern, (DOCS / page).read_text(), _STEP.flags)
    assert blocks, f"{page} has no code"
    with chdir(folder), patch.dict(os.environ):
        for language, code, shown in blocks:
            if language == "sh":
                printed = "".join(_run_line(line, msofa) for line in code.splitlines())
            else:
                with redirect_stdout(io.StringIO()) as stdout:
                    exec(code, names)
                printed = stdout.getvalue()
            _check_shown(Step(code, shown, printed))
    return SimpleNamespace(**names)


@contextmanager
def following(page, folder, replacing=None, seconds=300):
    """Runs docs/`page` in `folder`, and yields its steps while what it started with `&` still runs.

    `replacing` changes text on the page first, such as a port or the path of a download.
    """
    text, replacing = (DOCS / page).read_text(), replacing or {}
    assert [old for old in replacing if old not in text] == [], f"not in {page}"
    if replacing:
        text = re.sub("|".join(map(re.escape, replacing)), lambda old: str(replacing[old[0]]), text)
    blocks = _STEP.findall(text)
    assert blocks, f"{page} has no commands"
    logs = [folder / f".step-{number}" for number in range(len(blocks))]
    script = "".join(f"exec >'{log}' 2>&1\n{block[0]}" for log, block in zip(logs, blocks, strict=True))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MSOFA_")}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    environment["XDG_STATE_HOME"] = str(folder / ".state")
    shell = subprocess.Popen(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        with suppress(subprocess.TimeoutExpired):
            shell.wait(seconds)
        steps = [Step(*one, log.read_text()) for one, log in zip(blocks, logs, strict=True) if log.exists()]
        ending = "did not end" if shell.returncode is None else f"exited with {shell.returncode}"
        assert shell.returncode == 0, f"this step {ending}:\n{steps[-1].commands}\n{steps[-1].output}"
        for step in steps:
            _check_shown(step)
        yield steps
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)  # the shell's own group: all that the guide started
        shell.wait()

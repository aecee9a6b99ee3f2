"""The libraries that only reports need."""

import sys
from importlib.util import find_spec

from scorer.errors import UnusableInput

_REPORT_LIBRARIES = ("jinja2", "matplotlib", "statsmodels")


def require_report_extra(command: str) -> None:
    if missing := [name for name in _REPORT_LIBRARIES if find_spec(name) is None]:
        raise UnusableInput(
            f"{command} needs {', '.join(missing)}: run {sys.executable} -m pip install 'msofa[report]'"
        )

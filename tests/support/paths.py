"""Where the project and the open data sets are."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("MSOFA_TEST_DATA", ROOT.parent / "shared" / "data"))

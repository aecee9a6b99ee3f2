"""Model files that 0.1.0 reads, each with the version that 0.1.0 gives it. Never change a version here."""

from tests.support.paths import ROOT

VERSIONS = {
    ROOT / "tests/coefficients/develop/stored/c-pim2.json": "c-pim2-e5b565aa50",
    ROOT / "tests/coefficients/develop/stored/ga-net.json": "ga-net-645af12697",
    ROOT / "tests/coefficients/develop/stored/hourly-lines.json": "c-pim2-9428c4a162",
    ROOT / "tests/coefficients/develop/stored/lasso.json": "lasso-afceccacc6",
    ROOT / "tests/coefficients/develop/stored/points.json": "points-c911306b40",
    ROOT / "tests/coefficients/develop/stored/site-table.json": "lasso-17727c3ece",
    ROOT / "tests/coefficients/develop/stored/tree.json": "tree-7fbe269499",
    ROOT / "tests/coefficients/model/stored/blend-1.json": "full-2f3d5ba465",
    ROOT / "tests/coefficients/model/stored/starter-msofa-1.json": "msofa-79ac9e8e80",
    ROOT / "tests/coefficients/model/stored/starter-plus-1.json": "plus-d9e2d9b4f5",
    ROOT / "tests/coefficients/model/stored/windowed-1.json": "msofa-36c7dc730e",
}
OLD_STARTERS = {
    kind: ROOT / f"tests/coefficients/model/stored/starter-{kind}-1.json" for kind in ("msofa", "plus")
}

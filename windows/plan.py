"""What to compute: the rules, and the columns wanted besides those of every row."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from windows.arrays import WINDOW
from windows.catalogue import CATALOGUE, DRUGS, ORGANS, RAW_VARIABLES
from windows.features import Feature, parse_feature
from windows.rules import Rules
from windows.scores import NAMES
from windows.scores.declaration import Scale, declared
from windows.scores.site_table import SitePoints
from windows.sofa import UNSCORED_SUPPORT

# The numbers in every row, which a model may take without asking for them.
STANDARD_INPUTS = frozenset(("hour", "sofa", *ORGANS, *RAW_VARIABLES, "pf_ratio", "age"))
CORE_CODES = frozenset(
    {name for name, variable in CATALOGUE.items() if variable.kind == "marker"}
    | {"hospital_outcome", "age", "sex", "weight"}
    | {"pao2", "fio2", "oxygen_flow", "ventilation", "platelets", "bilirubin", "creatinine", "urine", "map"}
    | {"gcs", "gcs_eye", "gcs_verbal", "gcs_motor", "sedation"}
    | {*DRUGS, *UNSCORED_SUPPORT}
)
_RULES_BEHIND = {
    "pf_ratio": ("respiratory_support", "gas_without_fio2"),
    "respiration": ("respiratory_support", "gas_without_fio2", "missing_gas"),
    "cardiovascular": ("drugs_count", "doses", "missing_map"),
    "cns": ("intubated_gcs",),
}
_RULES_BEHIND["sofa"] = tuple(rule for rules in _RULES_BEHIND.values() for rule in rules)


@dataclass(frozen=True)
class Plan:
    """What the engine computes. `features` and `scores` name the columns wanted besides the standard ones.

    With `holds`, a variable that is no longer measured keeps its value in the features and the held columns.
    """

    rules: Rules = field(default_factory=Rules)
    features: tuple[str, ...] = ()
    scores: tuple[str, ...] = ()
    site_tables: tuple[SitePoints, ...] = ()
    holds: bool = True

    def __post_init__(self) -> None:
        for name in self.features:
            if name not in STANDARD_INPUTS and parse_feature(name) is None:
                raise ValueError(f"{name!r} is not a column that can be computed from events")
        _ = self.declared_scores  # which refuses unknown names and unusable tables

    @cached_property
    def declared_scores(self) -> dict[str, Scale]:
        scores = {name: declared(name) for name in self.scores}
        for table in self.site_tables:
            if not (on_site_table := declared(table.score).on_site_table):
                raise ValueError(f"{table.score} takes no points table")
            if table.score in scores:
                scores[table.score] = on_site_table(table)
        return scores

    @cached_property
    def extra_features(self) -> dict[str, Feature]:
        wanted = {name: parse_feature(name) for name in self.features if name not in STANDARD_INPUTS}
        return {name: feature for name, feature in wanted.items() if feature}

    @cached_property
    def codes(self) -> frozenset[str]:
        """The codes that the rows depend on, besides `sbp` and `dbp` where there is no `map`."""
        return CORE_CODES.union(
            ["spo2"] if self.rules.missing_gas == "spo2" else [],
            *(feature.codes for feature in self.extra_features.values()),
            *(score.codes for score in self.declared_scores.values()),
        )

    @cached_property
    def longest_window_ms(self) -> int:
        lengths = [feature.length for feature in self.extra_features.values()]
        return max([WINDOW, *lengths, *(score.reach_ms for score in self.declared_scores.values())])


def inputs_changed(one: Rules, other: Rules, inputs: Iterable[str]) -> list[str]:
    """The model's inputs whose meaning differs between the two sets of rules."""

    def changed(name: str) -> bool:
        if name.partition("_")[0] in NAMES:  # nearly every rule bears on some score
            return one != other
        feature = parse_feature(name)
        rules = _RULES_BEHIND.get(feature.variable if feature else name, ())
        return any(getattr(one, rule) != getattr(other, rule) for rule in rules)

    return [name for name in inputs if changed(name)]

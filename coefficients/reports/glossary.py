"""What the statistics mean, for the end of every report."""

from coefficients.reports.page import Section, Table

_TERMS = Table(
    ["Term", "Meaning"],
    [
        [
            "(… to …)",
            "A 95% interval. Patients are the units, so the many hours of one patient do not narrow it.",
        ],
        [
            "AUROC",
            "The chance that a patient who died ranks above one who survived: 0.5 is a coin toss, "
            "0.7 acceptable, 0.8 good, 0.9 excellent.",
        ],
        [
            "AUPRC",
            "The share of deaths among those flagged, averaged over thresholds. "
            "A coin toss scores the mortality itself.",
        ],
        ["Standardised mortality ratio", "Observed over expected deaths. Above 1, more died than predicted."],
        [
            "Brier score",
            "The mean squared gap between risk and outcome. Lower is better; "
            "it also falls with the mortality.",
        ],
        ["Calibration slope", "1 is ideal. Below 1 the risks are too extreme, and above 1 too timid."],
        [
            "Calibration intercept",
            "0 is ideal. Above 0 the risks are too low on the whole, and below 0 too high.",
        ],
    ],
)
GLOSSARY = Section("How to read this report", [_TERMS])

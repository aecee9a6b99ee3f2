"""Whether to trust a risk: discrimination, calibration and the other statistics of a validation."""

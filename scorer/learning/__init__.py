"""The live refit's plumbing: rows in from the risk topic, models out to the coefficients topic."""

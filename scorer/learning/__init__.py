"""The live refit as a service: it reads the risk topic, and writes models to the coefficients topic."""

"""A fitted model, its file, and the equations that it can hold. They need only numpy and numba to run."""

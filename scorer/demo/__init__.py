"""A simulated ward for trying the pipeline. Every patient in it is invented."""

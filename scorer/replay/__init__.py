"""Playing recorded or simulated stays as a live ward."""

"""The equations that a model file can hold. They need only numpy to run."""

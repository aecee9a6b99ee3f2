class ModelError(ValueError):
    """A model that cannot be read, or data that none can be fitted on. The message is one line."""

class UnusableInput(ValueError):
    """Input or options that cannot be used. The message is one line that names the cause.

    Example
    -------
    >>> import scorer
    >>> try:
    ...     scorer.score("missing.csv")
    ... except scorer.UnusableInput as error:
    ...     print(error)
    missing.csv does not exist
    """

"""The work of `fit`, `evaluate`, `recalibrate` and `develop`, from a source or a site's table.

Each has one function, such as `evaluating.run_evaluation`, which returns a result and prints nothing.
"""

from tests.support.commands import msofa  # noqa: F401

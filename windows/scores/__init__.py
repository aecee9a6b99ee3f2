"""Published scores besides SOFA. Each file of `published/` declares the score of its name."""

from pkgutil import iter_modules

from windows.scores import published

NAMES = tuple(module.name for module in iter_modules(published.__path__))

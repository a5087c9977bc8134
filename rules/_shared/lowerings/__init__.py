"""Operators expressed in other operators. Each module registers its lowerings."""

import pkgutil
from importlib import import_module

for _module in pkgutil.iter_modules(__path__):
    import_module(f".{_module.name}", __name__)

"""Exact association rules from a live stream of baskets."""

import importlib
from typing import Any

import lazy_loader

# Each name in __init__.pyi is imported on first use, so that `import ruletide` loads no numba.
_import_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    return _import_name(name)

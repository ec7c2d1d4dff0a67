"""For public modules that take their names from private ones."""

import sys


def adopt_classes(module_name: str) -> None:
    """Makes the module's classes print and pickle under its name."""
    module = sys.modules[module_name]
    for name in module.__all__:
        if isinstance(value := getattr(module, name), type):
            value.__module__ = module_name

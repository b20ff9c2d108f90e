"""The routes. Each parses its request, calls the service, and answers."""

from importlib import import_module

_MODULES = (
    "models",
    "search",
    "smears",
    "slides",
    "labs",
    "galleries",
    "items",
    "classes",
    "jobs",
    "inference",
    "health",
)
ROUTERS = [import_module(f"{__name__}.{name}").router for name in _MODULES]
"""A request is matched against them in this order, so the busiest come first."""

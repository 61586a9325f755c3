"""Every function, type and constant of the C headers. The wheel's build generates the module."""

from typing import Any

def __getattr__(name: str) -> Any: ...

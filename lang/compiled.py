"""How the Python front end recognises a function that chad has already compiled."""

from abc import ABC, abstractmethod


class Compiled(ABC):
    """The base class of `chad.Function`, which is defined above the front ends."""

    @abstractmethod
    def _when_read(self) -> object:
        """Return what stands for this function when a compiled Python function calls it."""

    @abstractmethod
    def _ingredients(self) -> tuple[object, ...]:
        """Return the objects that `_when_read` depends on."""

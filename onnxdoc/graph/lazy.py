"""A cached property for objects that exist by the hundred thousand."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from functools import cached_property as lazy
else:

    class lazy:
        """Before Python 3.12, `functools.cached_property` takes a lock, which triples its cost."""

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

        def __get__(self, owner: Any, kind: type | None = None) -> Any:
            if owner is None:
                return self
            value = self._compute(owner)
            setattr(owner, self._name, value)
            return value


__all__ = ["lazy"]

"""Host objects of which each thread chooses one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from .control import choose
from .messages import require
from .names import UInt
from .types import coerce

T = TypeVar("T")


class Registry(Generic[T]):
    """A list of objects of which a device tag chooses one. A kernel holds the code of each."""

    def __init__(self, objects: Iterable[T] = ()) -> None:
        self._objects = list(objects)

    def add(self, item: T) -> int:
        """Adds an object and gives its tag. Tags count from 0."""
        self._objects.append(item)
        return len(self._objects) - 1

    def __len__(self) -> int:
        return len(self._objects)

    def __iter__(self) -> Iterator[T]:
        return iter(self._objects)

    def __getitem__(self, tag: int) -> T:
        return self._objects[tag]

    def call(self, tag: Any, function: Callable[[T], Any]) -> Any:
        """Inside a kernel: what `function` gives for the object with this tag. A tag that none has is a fault."""
        if not self._objects:
            raise ValueError("this registry is empty, so no tag can choose from it")
        tag, gives_nothing = coerce(tag, UInt), []
        require((tag < len(self))._leaves[0], f"no object has tag {tag} in a registry of {len(self)}")

        def search(low: int, high: int) -> Any:
            if high - low > 1:
                middle = (low + high) // 2
                return choose(tag < middle, lambda: search(low, middle), lambda: search(middle, high))
            result = function(self._objects[low])
            gives_nothing.append(result is None)
            return () if result is None else result

        result = search(0, len(self))
        return None if all(gives_nothing) else result

"""How a recogniser, aligner or spotter travels to another process: as its configuration, to be built there once."""

import os
import threading
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

_building = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_building.acquire, after_in_parent=_building.release, after_in_child=_building.release)


@dataclass(frozen=True)
class Recipe:
    """A class and its arguments. The token tells two apart whose files may have changed in between."""

    kind: Callable[..., Any]
    arguments: dict[str, Any] = field(compare=False)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of(cls, kind: Callable[..., Any], config: object) -> Self:
        """Take the fields of a configuration, with path objects made absolute for workers in another folder."""
        given = vars(config).items()
        return cls(kind, {name: Path(v).absolute() if isinstance(v, os.PathLike) else v for name, v in given})

    def built(self) -> Any:
        """Return the object, which a process constructs only once."""
        with _building:
            return _build(self)


@lru_cache(maxsize=4)
def _build(recipe: Recipe) -> Any:
    return recipe.kind(**recipe.arguments)


def rereadable(argument: Any) -> Any:
    """Return an argument in a form that can be read again, and pickled."""
    return list(argument) if isinstance(argument, Iterator) else argument

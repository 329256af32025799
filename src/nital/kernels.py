"""How every numba kernel is compiled: once per machine, and free of the GIL.

In a loop that vectorises, update in place with `np.maximum`: `max` becomes a masked store, five times as slow on AMD.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

from nital.progress import notices

COMPILING = "Compiling nital for this computer. This takes a few seconds, once for each kind of analysis."


def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile with exact IEEE arithmetic."""
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


def compile_vector_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile with float reordering allowed, which lets sums vectorise."""
    return numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=True)(function)


class _Compilation(event.Listener):
    """numba holds its compiler lock around these events, so plain attributes are safe."""

    depth, has_logged = 0, False

    def on_start(self, _: event.Event) -> None:
        self.depth += 1
        if not self.has_logged:
            self.has_logged = True
            notices.warning(COMPILING)

    def on_end(self, _: event.Event) -> None:
        self.depth -= 1


def is_compiling() -> bool:
    return _compilation.depth > 0


_compilation = _Compilation()
event.register("numba:compile", _compilation)

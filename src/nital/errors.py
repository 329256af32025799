"""Exceptions for input that needs attention, as opposed to bugs."""

import re

OUT_OF_MEMORY = "there is not enough memory. Close other programs, or set NITAL_THREADS=1."

_ALLOCATION_FAILURE = (
    r"(?i)insufficient memory|out of memory|bad.alloc|(failed to|unable to|can(no|')t) allocate|allocation failed"
    r"|can't start new thread|failed to map segment"
)


class NitalError(ValueError):
    """Bad or ambiguous input. The message names the cause and, where there is one, the fix."""


class NotMeasurableError(NitalError):
    """The image is readable but does not suit the analysis. It is reported with this cause and no numbers."""


def is_out_of_memory(error: BaseException) -> bool:
    """Whether this error or its cause is a `MemoryError`, or a native library's equivalent."""
    if isinstance(error, MemoryError) or re.search(_ALLOCATION_FAILURE, str(error)):
        return True
    return error.__cause__ is not None and is_out_of_memory(error.__cause__)

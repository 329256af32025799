"""Comparing names, and putting them into messages."""

import unicodedata
from collections.abc import Iterable


def fold_name(text: str) -> str:
    """A name as people compare it: without letter case, or the way an accent happens to be encoded."""
    return unicodedata.normalize("NFKC", text).casefold().strip()


def format_name_list(names: Iterable[str], count: int = 5) -> str:
    """The first few names, for a message."""
    names = list(names)
    return ", ".join(names[:count]) + (f" and {len(names) - count} more" if len(names) > count else "")


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

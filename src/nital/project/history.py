"""Undo and redo for one client, while other clients edit the same records."""

from dataclasses import dataclass, field
from typing import Any, Literal

type Direction = Literal["undo", "redo"]


@dataclass(frozen=True)
class Change:
    """The fields of one record before and after. `key` is the image's, or None for the project's settings."""

    key: str | None
    before: dict[str, Any]
    after: dict[str, Any]


@dataclass
class History:
    """Stacks of steps. A step is the changes made by one action."""

    undo: list[list[Change]] = field(default_factory=list)
    redo: list[list[Change]] = field(default_factory=list)


def revert_value(current: Any, before: Any, after: Any) -> Any:
    """`current` without the change from `before` to `after`. Other changes made since are kept.

    >>> revert_value({"edits": (1, 2, 3), "name": "b"}, {"edits": (1,), "name": "a"}, {"edits": (1, 2), "name": "a"})
    {'edits': (1, 3), 'name': 'b'}
    """
    if current == after:
        return before
    if isinstance(current, dict) and isinstance(before or {}, dict) and isinstance(after or {}, dict):
        before, after = before or {}, after or {}
        reverted = {
            name: revert_value(current.get(name), before.get(name), after.get(name)) for name in current | before
        }
        return {name: value for name, value in reverted.items() if value is not None}
    if all(isinstance(value, tuple) for value in (current, before, after)):
        return _revert_sequence(current, before, after)
    return current


def _revert_sequence(current: tuple[Any, ...], before: tuple[Any, ...], after: tuple[Any, ...]) -> tuple[Any, ...]:
    added, removed = list(after), []
    for index, item in enumerate(before):
        if item in added:
            added.remove(item)
        else:
            removed.append((index, item))
    items = list(reversed(current))
    for item in added:
        if item in items:
            items.remove(item)
    items.reverse()
    for index, item in removed:
        items.insert(index, item)
    return tuple(items)

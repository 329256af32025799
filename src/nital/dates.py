"""Dates as people type them."""

import datetime
import re


def parse_date(text: str) -> datetime.date:
    """Year first, or day first with points. Raises `ValueError` for 01/02/2027, which may mean either month."""
    if found := re.fullmatch(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[T ].*)?", text):
        return datetime.date(*map(int, found.groups()))
    if found := re.fullmatch(r"(\d\d?)\.(\d\d?)\.(\d{4})(?: .*)?", text):
        return datetime.date(*map(int, reversed(found.groups())))
    raise ValueError(f"expected a date such as 2027-01-31 or 31.01.2027, found {text!r}")

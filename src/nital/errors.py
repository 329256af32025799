"""Exceptions for input that needs attention, as opposed to bugs."""


class NitalError(ValueError):
    """Bad or ambiguous input. The message names the cause and, where there is one, the fix."""


class NotMeasurableError(NitalError):
    """The image is readable but does not suit the analysis. It is reported with this cause and no numbers."""

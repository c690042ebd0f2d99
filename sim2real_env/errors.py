"""The one exception that users are meant to see."""


class Sim2RealError(Exception):
    """Bad input or a missing requirement. The message names the cause and, if known, the remedy."""

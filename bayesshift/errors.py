"""The one error that a user's mistake raises, and the limits past which input is refused."""

MAX_CLASSES = 200
MAX_FEATURES = 2_000
MAX_DRAWS = 100_000
MAX_STRATA = 10_000


class InputError(ValueError):
    """Bad input. The message is one line that gives the cause and the remedy."""

"""The record that every check returns."""

from bayesshift.io.records import record

NOTES = "columns", "repeats", "encoding", "clusters"  # what was done to the input, so always shown


@record
class Check:
    """One verdict: `passed` is None where the data cannot test it, and `message` is one plain sentence."""

    name: str
    passed: bool | None
    message: str

    def __post_init__(self) -> None:
        if self.passed is not None:
            object.__setattr__(self, "passed", bool(self.passed))

    def __repr__(self) -> str:
        return f"[{self.verdict}] {self.name}: {self.message}"

    @property
    def verdict(self) -> str:
        return {True: "pass", False: "FAIL", None: "untested"}[self.passed]


def encoding_note(side: str, encoding: str | None) -> tuple[Check, ...]:
    """Names any encoding but UTF-8, since one code page cannot be told from another."""
    message = f"The {side} was read as {encoding}; if names look garbled, name its encoding with encoding=."
    return (Check("encoding", True, message),) * (encoding not in (None, "utf-8"))


def cluster_note(column: object) -> Check:
    message = (
        f"Rows with the same {column!r} were taken as one cluster, which counts for less than as many "
        "separate rows; cluster=False overrides."
    )
    return Check("clusters", True, message)

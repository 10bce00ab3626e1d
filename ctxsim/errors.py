"""The errors that a user's input can cause. The command line prints them and exits 2."""


class InputError(ValueError):
    """Input that ctxsim cannot use: where it is, what is wrong and how to mend it."""

    def __init__(self, place: str, cause: str, fix: str = "") -> None:
        super().__init__(place, cause, fix)
        self.place = place
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        problem = f"{self.place}: {self.cause}" if self.place else self.cause
        return f"{problem.rstrip('.')}. {self.fix}".rstrip()


class ConfigError(InputError):
    """A `context_management` config or a setting that is malformed."""


class TranscriptError(InputError):
    """A transcript or a request that cannot be read."""

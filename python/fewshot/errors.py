"""The library's statuses as exceptions. Each is also the built-in exception that fits."""


class FewShotError(Exception):
    """The base of every error that the library reports."""

    broken: tuple[str, ...] = ()
    """One line for each image that could not be decoded."""


class ArgumentError(FewShotError, ValueError):
    """A wrong size, label or option."""


class OutOfMemoryError(FewShotError, MemoryError):
    """An allocation failed."""


class NotFoundError(FewShotError, FileNotFoundError, LookupError):
    """No such file, model, class or example."""


class FileError(FewShotError, OSError):
    """The system refused to read or write."""


class FormatError(FewShotError, ValueError):
    """Damaged or malformed data."""


class UnsupportedError(FewShotError, ValueError):
    """Valid data that this build or release cannot use."""


class LimitError(FewShotError, ValueError):
    """Input past a documented limit."""


class MismatchError(FewShotError, ValueError):
    """Made for another backbone or embedding width."""


class NumericError(FewShotError, ValueError, ArithmeticError):
    """NaN or infinity in the input, or training diverged."""


class FewShotWarning(UserWarning):
    """An image was skipped, or the library took a decision that the user should know of."""


BY_STATUS: dict[int, type[FewShotError]] = {
    1: ArgumentError,
    2: OutOfMemoryError,
    3: NotFoundError,
    4: FileError,
    5: FormatError,
    6: UnsupportedError,
    7: LimitError,
    8: MismatchError,
    9: NumericError,
}

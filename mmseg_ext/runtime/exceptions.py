"""Format library exceptions for log lines and error messages."""


def summarize_exception(error: BaseException) -> str:
    """Return the first line of the message of `error`, or its type if it has none."""
    return str(error).strip().partition('\n')[0] or type(error).__name__

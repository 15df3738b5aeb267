# In the order of tare_status.
_STATUSES = ("ok", "invalid", "unsupported", "out_of_memory", "system", "timeout", "internal")


class Error(Exception):
    """A refusal or a failure.

    `status` is "invalid", "unsupported", "out_of_memory", "system", "timeout" or "internal".
    """

    __module__ = "tare"

    def __init__(self, message: str, status: str = "invalid") -> None:
        super().__init__(message)
        self.status = status


def error_from_status(status: int, message: str) -> Error:
    return Error(message, _STATUSES[status])

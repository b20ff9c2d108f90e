"""The errors that a user can cause or fix. Each message says what went wrong, and what to do about it."""


class CurvelensError(Exception):
    """The base of every expected error. `code` is stable and meant for programs, and `message` is meant for people."""

    code = "error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code


class InputError(CurvelensError):
    code = "invalid_request"


class ImageError(InputError):
    code = "unreadable_image"


class RecipeError(InputError):
    code = "invalid_recipe"


class DataError(InputError):
    code = "invalid_data"


class LimitError(InputError):
    code = "too_large"


class AccessError(CurvelensError):
    code = "forbidden"


class NotFoundError(CurvelensError):
    code = "not_found"


class ConflictError(CurvelensError):
    code = "conflict"


class BusyError(CurvelensError):
    code = "busy"


class BundleError(CurvelensError):
    code = "invalid_bundle"


class ExportError(CurvelensError):
    code = "export_failed"


class DeviceError(CurvelensError):
    code = "device_unavailable"


class ServerError(CurvelensError):
    code = "server_unavailable"


class DownloadError(CurvelensError):
    code = "download_failed"


class StoreError(CurvelensError):
    code = "store_unavailable"


ERRORS = {kind.__name__: kind for kind in (*CurvelensError.__subclasses__(), *InputError.__subclasses__())}
ERROR_HEADER = "X-Error-Class"
"""The API names one of `ERRORS` in this header, so that the client raises the class that the service raised."""

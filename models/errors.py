"""Every failure that a user can cause or mend. The message says which, and how."""


class CurvelensError(Exception):
    """`code` is stable and meant for programs; `message` is meant for people."""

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

"""API keys, which grant either read-only or read-write access."""

import hmac
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import SecretStr

from curvelens.models.errors import InputError
from curvelens.models.files import atomic_write
from curvelens.serving.api.addresses import is_loopback
from curvelens.serving.settings import Settings

Access = Literal["read", "write"]


@dataclass(frozen=True)
class Keys:
    """The keys that a server accepts. If there are none, every request may write."""

    access: tuple[tuple[bytes, Access], ...]

    @classmethod
    def of(cls, settings: Settings) -> Keys:
        """Collect the keys. A setting may hold several, separated by commas, so that keys can be rotated."""
        writers, readers = _listed(settings.api_key), _listed(settings.read_only_key)
        if readers or not is_loopback(settings.host):
            writers = writers or [own_key(settings, "write")]
        if writers:
            readers = readers or [own_key(settings, "read")]
        kinds: tuple[tuple[list[str], Access], ...] = ((writers, "write"), (readers, "read"))
        return cls(tuple((key.encode(), access) for keys, access in kinds for key in keys))

    def grant(self, given: bytes) -> Access | None:
        if not self.access:
            return "write"
        return next((access for key, access in self.access if hmac.compare_digest(key, given)), None)


def own_key(settings: Settings, access: Access) -> str:
    """Return the key that is kept in the data folder, and generate it at its first use."""
    file = key_file(settings, access)
    with FileLock(settings.folder("scratch") / "keys.lock"):
        if not file.exists():
            with atomic_write(file, private=True) as draft:
                draft.write_text(secrets.token_hex(24) + "\n", encoding="utf-8")
    if not (key := file.read_text(encoding="utf-8").strip()):
        raise InputError(f"The key file {file} is empty. Delete it, and a new key is made.")
    return key


def key_file(settings: Settings, access: Access) -> Path:
    return settings.folder("keys") / ("read-write" if access == "write" else "read-only")


def _listed(setting: SecretStr | None) -> list[str]:
    return list(filter(None, map(str.strip, setting.get_secret_value().split(",")))) if setting else []

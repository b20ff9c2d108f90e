"""The server's options. Each is also a `CURVELENS_*` environment variable."""

import os
from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from curvelens.models.errors import NotFoundError
from curvelens.models.hardware import Device, available_cores
from curvelens.models.validation import given_options

Days = Annotated[float, Field(gt=0, le=36_500)]

_PREFIX = "CURVELENS_"
_CORES_FOR_A_WORKER, _MOST_WORKERS = 4, 8
"""One Python process can keep about four cores busy with small images."""


class Settings(BaseSettings):
    """The settings of a server, or of a command that works in its own process. docs/cli.md lists them."""

    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("curvelens"))
    database: SecretStr | None = None
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=1, le=65535)
    ui_port: int = Field(8501, ge=1, le=65535)
    api_key: SecretStr | None = None
    read_only_key: SecretStr | None = None
    workers: PositiveInt = Field(
        default_factory=lambda: min(_MOST_WORKERS, available_cores() // _CORES_FOR_A_WORKER or 1)
    )
    cores: PositiveInt | None = None
    device: Device = "auto"
    queue_size: PositiveInt = 4096
    max_requests: PositiveInt = 256
    upload_timeout: PositiveFloat = 30
    slide_days: Days | None = None
    gallery_days: Days | None = None
    log_format: Literal["auto", "json", "text"] = "auto"
    backbones: Path | None = None

    @field_validator("database")
    @classmethod
    def _is_postgresql(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
            raise ValueError("it must start with postgresql://")
        return url

    @classmethod
    def load(cls, **options: object) -> Settings:
        """Read the environment, and override it with the options that are not `None`."""
        return given_options(cls, **options)

    @property
    def threads(self) -> int:
        return max(1, (self.cores or available_cores()) // self.workers)

    @property
    def store(self) -> Path | str:
        """The store's location: a SQLite file, or the URL of a PostgreSQL database."""
        return self.database.get_secret_value() if self.database else self.folder("store") / self.store_file.name

    @property
    def store_file(self) -> Path:
        """The path that a SQLite store would have. Unlike `store`, this creates no folder."""
        return self.home.expanduser() / "store" / "curvelens.sqlite"

    @property
    def has_home(self) -> bool:
        """Whether curvelens has used the data folder before. A mistyped one may well exist, and hold other things."""
        return any((self.home.expanduser() / name).is_dir() for name in ("store", "models", "keys"))

    def check_home(self) -> None:
        """Raise `NotFoundError` for an unused data folder, so that a mistyped one is not created and reported on."""
        if not self.has_home:
            fault = "holds nothing of curvelens's" if self.home.expanduser().is_dir() else "does not exist"
            raise NotFoundError(f"The data folder {self.home} {fault}. Check --home and CURVELENS_HOME.")

    def folder(self, name: str) -> Path:
        """Return a subfolder of the data folder, created private to its user because it may hold patients' images."""
        for folder in (home := self.home.expanduser(), home / name):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def export(self) -> None:
        """Put these settings into the environment, from which child processes read them."""
        for name, value in self:
            if value is not None:
                text = value.get_secret_value() if isinstance(value, SecretStr) else str(value)
                os.environ[_PREFIX + name.upper()] = text

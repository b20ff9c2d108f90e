"""The server's options. Each is also a `CURVELENS_*` environment variable."""

import os
from pathlib import Path

import platformdirs
from pydantic import Field, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict

from curvelens.models.hardware import Device, available_cores
from curvelens.models.validation import given_options

_PREFIX = "CURVELENS_"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("curvelens"))
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=1, le=65535)
    ui_port: int = Field(8501, ge=1, le=65535)
    workers: PositiveInt = 1
    device: Device = "auto"
    queue_size: PositiveInt = 4096
    backbones: Path | None = None

    @classmethod
    def load(cls, **options: object) -> "Settings":
        """Options that are not `None` win over the environment."""
        return given_options(cls, **options)

    @property
    def threads(self) -> int:
        return max(1, available_cores() // self.workers)

    def folder(self, name: str) -> Path:
        """A folder in the data folder. It may hold patients' images, so it is private to its user."""
        folder = self.home.expanduser() / name
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def export(self) -> None:
        """Hand these settings on to child processes."""
        os.environ.update({_PREFIX + name.upper(): str(value) for name, value in self if value is not None})

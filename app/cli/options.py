"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from curvelens.models.hardware import Device

ModelName = Annotated[str, Argument(metavar="MODEL", help="A model's name, or a bundle's folder.")]
ImagePaths = Annotated[list[Path], Argument(metavar="PATH...", help="Images, and folders of them.")]
Home = Annotated[Path | None, Option(help="The data folder. [default: the platform's user data folder]")]
Url = Annotated[str | None, Option(help="Ask this server. [default: work in this process]")]
DeviceName = Annotated[Device | None, Option(help="[default: auto]")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
AsCsv = Annotated[bool, Option("--csv", help="Print CSV.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a bundle of that name.")]
GalleryName = Annotated[str, Argument(metavar="GALLERY")]
Where = Annotated[str | None, Option("--filter", help='JSON as in MongoDB, such as {"camera": {"$ne": 3}}.')]
Overrides = Annotated[list[str] | None, Option("--set", help="Override a key: --set model.head=arcface")]
DatabaseUrl = Annotated[str | None, Option(help="postgresql://user:password@host/name [default: SQLite, in --home]")]

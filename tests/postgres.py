"""A PostgreSQL server of one's own, on a free port of the loopback."""

import os
import secrets
import shutil
import subprocess
from pathlib import Path

import psycopg

from tests.processes import free_port


def find_programs():
    """Debian keeps them off the path."""
    found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    """`folder` must lie where another user can reach it, since the server refuses to run as root."""

    def __init__(self, folder, *settings):
        self.folder, self.port, self._settings = Path(folder), free_port(), settings
        self._user = "nobody" if os.geteuid() == 0 else None
        self.folder.mkdir(exist_ok=True)
        if self._user:
            shutil.chown(self.folder, self._user)
        if not (self.folder / "PG_VERSION").exists():
            self._run("initdb", "--no-sync", "--auth=trust", "--username=curvelens", "--encoding=UTF8", "--no-locale")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop("fast")

    def url(self):
        return f"postgresql://curvelens@127.0.0.1:{self.port}/postgres"

    def new_store(self):
        """A schema, which is far quicker to make than a database."""
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {(name := f'test_{secrets.token_hex(6)}')}")
        return f"{self.url()}?options=-csearch_path%3D{name}"

    def start(self):
        settings = (f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories=''", *self._settings)
        self._run("pg_ctl", "start", "-l", self.folder / "log", "-o", " ".join(f"-c {each}" for each in settings))

    def stop(self, mode="immediate"):
        self._run("pg_ctl", "stop", "-m", mode)

    def _run(self, program, *arguments):
        command = [find_programs() / program, "-D", self.folder, *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)

"""Rows put straight into a store, where reading a photo for each would take too long, and what its files hold."""

import re
import subprocess
from datetime import datetime

from sqlalchemy import insert

from curvelens.serving.store.tables import SlideRow


def words(text):
    return set(re.findall(rb"zq[0-9a-f]{12}", text.lower()))


def on_disk(folder):
    """Another process reads the files, since closing one of them here would drop SQLite's locks."""
    return words(subprocess.run(["cat", *folder.iterdir()], capture_output=True).stdout)


def add_slides(database, patients):
    blank = {"created_at": datetime(2026, 1, 1), "name": "", "synthetic": False, "basis": {}}
    with database.writing() as session:
        session.execute(insert(SlideRow), [blank | {"id": str(n), "patient": p} for n, p in enumerate(patients)])

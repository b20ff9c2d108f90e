"""Rows put straight into a store, where reading a photo for each would take too long."""

from datetime import datetime

from sqlalchemy import insert

from curvelens.serving.store.tables import SlideRow


def add_slides(database, patients):
    blank = {"created_at": datetime(2026, 1, 1), "name": "", "synthetic": False, "basis": {}}
    with database.writing() as session:
        session.execute(insert(SlideRow), [blank | {"id": str(n), "patient": p} for n, p in enumerate(patients)])

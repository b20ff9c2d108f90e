"""Removes the stray copies of erased rows from a SQLite file.

`secure_delete` zeroes a deleted row and every freed page. But when SQLite rebalances a b-tree, it leaves copies of the
rows that it moved in the unused gaps of pages, and those outlive the rows. Only freeing a table's pages removes them.
So an erasure rewrites each small table that it touched, in its own transaction. If one is too large for that, it notes
in the file's header that a VACUUM is owed.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import accumulate

from curvelens.serving.store.tables import Base

NONE_OWED = -1
"""Any other `user_version` is the time since which a VACUUM is owed. Releases up to 0.4 left it at 0, and owe one."""

_EPOCH = 1_577_836_800  # 2020, so that the seconds fit `user_version`'s 32 bits until 2088.
_MOST_TABLE_BYTES, _BYTES_FOR_A_ROW = 4e6, 100
"""Rewriting a table of this size takes about a fifth of a second. A row is charged for its index entries too."""


@contextmanager
def tables_erased_from(connection: sqlite3.Connection) -> Iterator[set[str]]:
    """Yield a set that, when the block ends, names the tables whose rows it may have deleted or overwritten."""
    updated, deleted, tables = set[str | None](), set[str | None](), set[str]()

    def note(action: int, table: str | None, *_: str | None) -> int:
        if action in (sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE):
            (updated if action == sqlite3.SQLITE_UPDATE else deleted).add(table)
        return sqlite3.SQLITE_OK

    connection.set_authorizer(note)  # This also makes SQLite prepare its cached statements again.
    try:
        yield tables
    finally:
        connection.set_authorizer(None)
    # Dependent tables count too, since a large gallery's items are deleted in earlier transactions than its own row.
    for table in Base.metadata.sorted_tables:
        if any(key.column.table.name in deleted for key in table.foreign_keys):
            deleted.add(table.name)
    tables.update(name for name in Base.metadata.tables if name in updated | deleted)


def remove_from(connection: sqlite3.Connection, tables: set[str]) -> None:
    """Rewrite the small tables, and record that the others need a VACUUM. Call it in the erasure's transaction."""
    small = {table for table in tables if _is_small(connection, table)}
    if small != tables and seconds_owed(connection) is None:
        owe_from_now(connection)
    # The rows come back as they were, so nothing may cascade. The pragma would have no effect inside a transaction.
    try:
        connection.setconfig(sqlite3.SQLITE_DBCONFIG_ENABLE_FKEY, False)
        for table in sorted(small):
            _rewrite(connection, table)
    finally:
        connection.setconfig(sqlite3.SQLITE_DBCONFIG_ENABLE_FKEY, True)


def seconds_owed(connection: sqlite3.Connection) -> float | None:
    """Return how long a VACUUM has been pending, or `None` if none is."""
    ((since,),) = connection.execute("PRAGMA user_version")
    return None if since == NONE_OWED else abs(time.time() - _EPOCH - int(since))  # A clock may be set back.


def owe_from_now(connection: sqlite3.Connection) -> None:
    connection.execute(f"PRAGMA user_version = {max(0, int(time.time()) - _EPOCH)}")


def vacuum(connection: sqlite3.Connection) -> None:
    """Rewrite the whole file. No other connection may erase meanwhile, or its pending VACUUM would be forgotten."""
    connection.execute("VACUUM")
    connection.execute(f"PRAGMA user_version = {NONE_OWED}")


def _is_small(connection: sqlite3.Connection, table: str) -> bool:
    """Say whether a table is within `_MOST_TABLE_BYTES`, reading no further than that limit."""
    columns = connection.execute("SELECT name FROM pragma_table_info(?)", [table])
    length = " + ".join(f'ifnull(length("{name}"), 0)' for (name,) in columns)
    with closing(connection.execute(f'SELECT {_BYTES_FOR_A_ROW} + {length} FROM "{table}"')) as rows:
        return all(total <= _MOST_TABLE_BYTES for total in accumulate(size for (size,) in rows))


def _rewrite(connection: sqlite3.Connection, table: str) -> None:
    rows = connection.execute(f'SELECT * FROM "{table}"').fetchall()
    connection.execute(f'DELETE FROM "{table}"')  # Frees, and so zeroes, every page of the table and of its indexes.
    if rows:
        connection.executemany(f'INSERT INTO "{table}" VALUES ({", ".join("?" * len(rows[0]))})', rows)

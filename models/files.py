"""Writing a file so that a crash leaves either the old one or the whole new one."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_write(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield the path of a draft, which is flushed to disk and renamed to `path` if the block succeeds.

    A `private` file can be read by its owner alone.
    """
    with tempfile.TemporaryDirectory(dir=path.absolute().parent, prefix=".") as scratch:
        draft = Path(scratch, "draft")
        yield draft
        if private:
            draft.chmod(0o600)  # Until now, the folder's own mode has hidden it.
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)

"""Audits a data set before training: counts, unreadable files, duplicates, and leakage between its parts."""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from curvelens.models.errors import ImageError
from curvelens.models.images.decode import decode
from curvelens.models.images.sources import ImageSource, readable
from curvelens.training.data.cache import Cache
from curvelens.training.data.disk_array import in_batches
from curvelens.training.data.examples import Example, Part, Parts

_THUMBNAIL = (16, 16)  # Images with identical pixels at this size count as duplicates. A judgement.
_MOST_NAMED = 20
_IMBALANCE_RATIO = 3  # Of the largest class to the smallest, from which a note is made. A judgement.
_PART_WORDS: dict[Part, str] = {"test": "test", "val": "validation", "train": "training"}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Audit:
    """The usable examples in `parts`, and in `pool` all readable non-test images, which is the same for any seed."""

    parts: Parts
    pool: list[Path]
    notes: list[str]


def audit(parts: Parts, cache: Cache, notes: Iterable[str] = (), *, classes: str = "classes") -> Audit:
    """Audit the parts and log the notes. An image found in two parts stays in test, or else in validation."""
    hashes = {part: _pixel_hashes(examples, cache) for part, examples in parts.items()}
    unread = [each.path for part, examples in parts.items() for each in examples if each.path not in hashes[part]]
    kept, part_of, leaked = dict[Part, list[Example]](), dict[bytes, Part](), list[str]()
    for part in filter(parts.__contains__, _PART_WORDS):
        kept[part] = []
        for example in (each for each in parts[part] if each.path in hashes[part]):
            if (first := part_of.setdefault(hashes[part][example.path], part)) == part:
                kept[part].append(example)
            else:
                leaked.append(f"{readable(example.path)}, a duplicate of a {_PART_WORDS[first]} image")
    kept["train"], repeats = _group_duplicates(kept.get("train", []), hashes.get("train", {}))
    notes = [
        *_counts(kept, classes),
        *notes,
        *_listing("Left out as unreadable", unread, lambda path: f"{readable(path)}: {_fault(path)}"),
        *_listing("Left out as duplicates across parts", leaked),
        *repeats,
    ]
    for note in notes:
        logger.info("%s", "".join(each if each.isprintable() or each == "\n" else "?" for each in note))
    return Audit(kept, [path for part in ("train", "val") for path in hashes.get(part, ())], notes)


def _pixel_hashes(examples: Sequence[Example], cache: Cache) -> dict[Path, bytes]:
    rows = cache.pixels(paths := [example.path for example in examples], _THUMBNAIL)
    digests = (hashlib.blake2s(row, digest_size=12).digest() for batch in in_batches(rows, 1024) for row in batch)
    return {paths[index]: digest for index, digest in zip(rows.indices.tolist(), digests, strict=True)}


def _group_duplicates(examples: list[Example], hashes: dict[Path, bytes]) -> tuple[list[Example], list[str]]:
    """Put duplicates in their original's group, so that no split puts them on both sides."""
    first: dict[bytes, Example] = {}
    pairs = [(each, first.setdefault(hashes[each.path], each)) for each in examples]
    copies = [(each, original) for each, original in pairs if each is not original]
    mixed = [
        f"{readable(a.path)} is {a.label}, {readable(b.path)} is {b.label}" for a, b in copies if a.label != b.label
    ]
    notes = [f"{len(copies):,} training images are duplicates of others."] if copies else []
    grouped = [
        replace(each, group=original.group) if each is not original and each.group == str(each.path) else each
        for each, original in pairs
    ]
    return grouped, notes + _listing("Duplicates with two labels", mixed)


def _counts(parts: Parts, classes: str) -> list[str]:
    counts = Counter(example.label for example in parts["train"])
    sizes = ", ".join(f"{len(parts[part]):,} {word}" for part, word in reversed(_PART_WORDS.items()) if part in parts)
    notes = [f"Found {len(counts):,} {classes}, in {sizes} images."]
    if not counts:
        return notes
    (largest, most), (smallest, least) = counts.most_common()[0], counts.most_common()[-1]
    if len(counts) <= _MOST_NAMED:
        notes.append(", ".join(f"{label} {count:,}" for label, count in sorted(counts.items())) + ".")
    if most >= _IMBALANCE_RATIO * least:
        notes.append(f"There is an imbalance: {largest} has {most:,} images, and {smallest} has {least:,}.")
    groups = defaultdict(set)
    for example in parts["train"]:
        groups[example.label].add(example.group)
    single = sorted(label for label, own in groups.items() if len(own) == 1)
    return notes + _listing("With one image or group, so trained on and not validated", single)


def _listing[Item](title: str, items: Sequence[Item], describe: Callable[[Item], str] = str) -> list[str]:
    more = [f"and {len(items) - _MOST_NAMED:,} more"] * (len(items) > _MOST_NAMED)
    return ["\n  ".join([f"{title} ({len(items):,}):", *map(describe, items[:_MOST_NAMED]), *more])] if items else []


def _fault(path: Path) -> str:
    try:
        decode(ImageSource.from_path(path).read())
    except ImageError as error:
        return error.message
    return "It could not be read."

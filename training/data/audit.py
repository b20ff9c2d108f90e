"""A first look at the data: what it holds, what cannot be read, and what is there twice."""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from curvelens.models.errors import ImageError
from curvelens.models.images.decode import decode
from curvelens.models.images.sources import ImageSource, readable
from curvelens.training.data.cache import Cache
from curvelens.training.data.disk_array import in_batches
from curvelens.training.data.examples import Example, Part, Parts

_THUMBNAIL = (16, 16)
"""Images that agree in every pixel at this size are taken for one, in whatever file."""
_MOST_NAMED, _UNEVEN = 20, 3
_PART_WORDS: dict[Part, str] = {"test": "test", "val": "validation", "train": "training"}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Audit:
    """`parts` hold what is fit to use. `pool` is every readable image outside the test part, whatever the seed."""

    parts: Parts
    pool: list[Path]
    notes: list[str]


def audit(parts: Parts, cache: Cache, notes: Iterable[str] = (), *, classes: str = "classes") -> Audit:
    """Logs its notes. An image that is in two parts stays only where it is scored."""
    looks = {part: _looks(examples, cache) for part, examples in parts.items()}
    unread = [each.path for part, examples in parts.items() for each in examples if each.path not in looks[part]]
    kept, part_of, leaked = dict[Part, list[Example]](), dict[bytes, Part](), list[str]()
    for part in filter(parts.__contains__, _PART_WORDS):
        kept[part] = []
        for example in (each for each in parts[part] if each.path in looks[part]):
            if (first := part_of.setdefault(looks[part][example.path], part)) == part:
                kept[part].append(example)
            else:
                leaked.append(f"{readable(example.path)}, a duplicate of a {_PART_WORDS[first]} image")
    kept["train"], repeats = _copies_together(kept.get("train", []), looks.get("train", {}))
    notes = [
        *_counts(kept, classes),
        *notes,
        *_some(
            "Left out as unreadable", [f"{readable(path)}: {_fault(path)}" for path in unread[:_MOST_NAMED]], unread
        ),
        *_some("Left out as duplicates across parts", leaked[:_MOST_NAMED], leaked),
        *repeats,
    ]
    for finding in notes:
        logger.info("%s", "".join(each if each.isprintable() or each == "\n" else "?" for each in finding))
    return Audit(kept, [path for part in ("train", "val") for path in looks.get(part, ())], notes)


def _looks(examples: Sequence[Example], cache: Cache) -> dict[Path, bytes]:
    rows = cache.pixels(paths := [example.path for example in examples], _THUMBNAIL)
    digests = (hashlib.blake2s(row, digest_size=12).digest() for batch in in_batches(rows, 1024) for row in batch)
    return {paths[place]: digest for place, digest in zip(rows.indices.tolist(), digests, strict=True)}


def _copies_together(examples: list[Example], looks: dict[Path, bytes]) -> tuple[list[Example], list[str]]:
    """Copies share a group, so that none is validated on while another is trained on."""
    first: dict[bytes, Example] = {}
    pairs = [(each, first.setdefault(looks[each.path], each)) for each in examples]
    copies = [(each, original) for each, original in pairs if each is not original]
    torn = [
        f"{readable(a.path)} is {a.label}, {readable(b.path)} is {b.label}" for a, b in copies if a.label != b.label
    ]
    notes = [f"{len(copies):,} training images are duplicates of others."] if copies else []
    grouped = [
        replace(each, group=original.group) if each is not original and each.group == str(each.path) else each
        for each, original in pairs
    ]
    return grouped, notes + _some("Duplicates with two labels", torn[:_MOST_NAMED], torn)


def _counts(parts: Parts, classes: str) -> list[str]:
    counts = Counter(example.label for example in parts["train"])
    sizes = ", ".join(f"{len(parts[part]):,} {word}" for part, word in reversed(_PART_WORDS.items()) if part in parts)
    notes = [f"Found {len(counts):,} {classes}, in {sizes} images."]
    if not counts:
        return notes
    (largest, most), (smallest, least) = counts.most_common()[0], counts.most_common()[-1]
    if len(counts) <= _MOST_NAMED:
        notes.append(", ".join(f"{label} {count:,}" for label, count in sorted(counts.items())) + ".")
    if most >= _UNEVEN * least:
        notes.append(f"There is an imbalance: {largest} has {most:,} images, and {smallest} has {least:,}.")
    groups = defaultdict(set)
    for example in parts["train"]:
        groups[example.label].add(example.group)
    lonely = sorted(label for label, own in groups.items() if len(own) == 1)
    return notes + _some("With one image or group, so trained on and not validated", lonely[:_MOST_NAMED], lonely)


def _some(title: str, named: Sequence[str], every: Sequence[object]) -> list[str]:
    more = [f"and {len(every) - len(named):,} more"] * (len(every) > len(named))
    return ["\n  ".join([f"{title} ({len(every):,}):", *named, *more])] if every else []


def _fault(path: Path) -> str:
    try:
        decode(ImageSource.from_path(path).read())
    except ImageError as error:
        return error.message
    return "It could not be read."

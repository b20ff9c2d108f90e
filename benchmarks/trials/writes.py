"""Mixed writes, and a ledger of what the server has confirmed."""

import random
from dataclasses import dataclass, field
from itertools import count

from curvelens.app.client import Caption, Client, ImageCaptions, ItemPaging, SmearOptions
from tests.people import as_items, on_the_sphere
from tests.pictures import cell
from tests.pictures import field as smear

VECTORS, _MOST_ITEMS, _MOST_SLIDES = on_the_sphere(200, 5), 400, 3
_serial = count()


@dataclass
class Ledger:
    """Of one writer. What it has asked for and not heard back about is in neither `kept` nor `gone`."""

    gallery: str
    rng: random.Random
    kept: dict[str, str] = field(default_factory=dict)
    slides: list[str] = field(default_factory=list)
    gone: set[str] = field(default_factory=set)
    confirmed: int = 0

    def write(self, client: Client) -> None:
        label, kind, name = f"label {next(_serial)}", self.rng.random(), self.gallery
        if self.kept and (kind < 0.4 or len(self.kept) > _MOST_ITEMS):
            del self.kept[item := self.rng.choice(list(self.kept))]
            if kind < 0.15:
                self.kept[item] = client.items.update(name, item, Caption(label=label)).label
            else:
                client.items.delete(name, [item])
                self.gone.add(item)
        elif kind < 0.7:
            self.kept[client.items.add(name, [cell(self.rng.randrange(30))], ImageCaptions(label=label))[0].id] = label
        elif kind < 0.99:
            items = [each.model_copy(update={"label": label}) for each in as_items(self.rng.choices(VECTORS, k=3))]
            self.kept |= {each.id: label for each in client.items.add_vectors(name, items)}
        elif len(self.slides) < _MOST_SLIDES:
            self.slides.append(client.slides.create([smear(1, 2)], SmearOptions()).id)
        else:
            client.slides.delete(slide := self.slides.pop())
            self.gone.add(slide)
        self.confirmed += 1

    def check(self, client: Client) -> None:
        items = [
            each
            for offset in (0, 1000)
            for each in client.items.page(self.gallery, ItemPaging(limit=1000, offset=offset)).items
        ]
        labels, slides = (
            {each.id: each.label for each in items},
            {each.id for each in client.slides.find(limit=1000).slides},
        )
        assert self.kept.items() <= labels.items(), "a confirmed write is lost"
        assert set(self.slides) <= slides, "a confirmed slide is lost"
        assert not self.gone & {*labels, *slides}, "something deleted is back"
        assert client.galleries.get(self.gallery).size == len(labels), "the size is wrong"

import threading

import pytest

from curvelens.models.errors import BusyError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.batching import Batcher, collect


class Gate:
    """Work that records its batches, and holds the first until it is opened."""

    def __init__(self):
        self.entered, self.opened, self.batches = threading.Event(), threading.Event(), []

    def __call__(self, sources):
        self.batches.append([source.name for source in sources])
        self.entered.set()
        self.opened.wait(600)
        return self.batches[-1]


def images(names):
    return [ImageSource.from_bytes(b"", name) for name in names]


@pytest.fixture
def held():
    batcher, gate = Batcher(threads=1, queue_size=4), Gate()
    batcher.submit(gate, images("a"))
    assert gate.entered.wait(120)
    yield batcher, gate
    gate.opened.set()
    batcher.close()


def test_a_lone_image_starts_at_once_and_those_that_wait_share_a_batch(held):
    batcher, gate = held
    first, second = batcher.submit(gate, images("bc")), batcher.submit(gate, images("d"))
    gate.opened.set()
    assert (collect(first), collect(second)) == (["b", "c"], ["d"])
    assert gate.batches == [["a"], ["b", "c", "d"]]


def test_a_full_queue_refuses_and_then_recovers(held):
    batcher, gate = held
    waiting = batcher.submit(gate, images("bcde"))
    with pytest.raises(BusyError):
        batcher.submit(gate, images("f"))
    gate.opened.set()
    collect(waiting)
    assert collect(batcher.submit(gate, images("ghijkl"))) == list("ghijkl")


def test_a_few_images_never_wait_behind_a_bulk_job():
    batcher, gate = Batcher(threads=1, queue_size=99), Gate()
    batcher.submit(gate, images("abcdefgh"))
    assert gate.entered.wait(120)
    assert batcher.submit(lambda sources: ["done"], images("i"))[0].result(120) == ["done"]
    gate.opened.set()
    batcher.close()


def test_cancelled_and_failed_work_leaves_the_thread_alive(held):
    batcher, gate = held
    batcher.submit(gate, images("b"))[0].cancel()
    failing = batcher.submit(lambda sources: 1 / 0, images("c"))
    gate.opened.set()
    with pytest.raises(ZeroDivisionError):
        collect(failing)
    collect(batcher.submit(gate, images("d")))
    assert gate.batches == [["a"], ["d"]]

import threading

import numpy as np
import pytest

from curvelens.models.errors import BusyError
from curvelens.models.images.decode import decode
from curvelens.models.images.sources import ImageSource
from curvelens.serving.inference import engine
from curvelens.serving.inference.memory import MemoryBudget
from curvelens.serving.inference.scheduler import Scheduler
from curvelens.serving.inference.tasks import Task
from curvelens.serving.settings import Settings
from tests.pictures import cell


class Gate:
    """Work that records its batches, and holds the first until it is opened."""

    def __init__(self):
        self.entered, self.opened, self.batches = threading.Event(), threading.Event(), []
        self.task = Task(lambda source: source, self._finish)

    def _finish(self, sources):
        self.batches.append([source.name for source in sources])
        self.entered.set()
        self.opened.wait(600)
        return self.batches[-1]


def collect(futures):
    return [result for future in futures for result in future.result()]


def images(names):
    return [ImageSource.from_bytes(b"x", name) for name in names]


@pytest.fixture
def held():
    scheduler, gate = Scheduler(threads=1, queue_size=4), Gate()
    scheduler.submit(gate.task, images("a"))
    assert gate.entered.wait(120)
    yield scheduler, gate
    gate.opened.set()
    scheduler.close()


def test_a_lone_image_starts_at_once_and_those_that_wait_share_a_batch(held):
    scheduler, gate = held
    first, second = scheduler.submit(gate.task, images("bc")), scheduler.submit(gate.task, images("d"))
    gate.opened.set()
    assert (collect(first), collect(second)) == (["b", "c"], ["d"])
    assert gate.batches == [["a"], ["b", "c", "d"]]


def test_a_full_queue_refuses_and_then_recovers(held):
    scheduler, gate = held
    waiting = scheduler.submit(gate.task, images("bcde"))
    with pytest.raises(BusyError):
        scheduler.submit(gate.task, images("f"))
    gate.opened.set()
    collect(waiting)
    assert collect(scheduler.submit(gate.task, images("ghijkl"))) == list("ghijkl")


def test_a_few_images_never_wait_behind_a_bulk_job():
    scheduler, gate = Scheduler(threads=1, queue_size=99), Gate()
    scheduler.submit(gate.task, images("abcdefgh"))
    assert gate.entered.wait(120)
    assert scheduler.submit(Task.each(lambda source: "done"), images("i"))[0].result(120) == ["done"]
    gate.opened.set()
    scheduler.close()


def test_cancelled_and_failed_work_leaves_the_thread_alive(held):
    scheduler, gate = held
    scheduler.submit(gate.task, images("b"))[0].cancel()
    failing = scheduler.submit(Task.each(lambda source: 1 / 0), images("c"))
    gate.opened.set()
    with pytest.raises(ZeroDivisionError):
        collect(failing)
    collect(scheduler.submit(gate.task, images("d")))
    assert gate.batches == [["a"], ["d"]]


def test_images_that_do_not_fit_in_memory_together_are_decoded_in_turn():
    budget, entered = MemoryBudget(100_000_000), threading.Event()

    def second():
        with budget.reserved(10_000_000):
            entered.set()

    with budget.reserved(10_000_000):
        (thread := threading.Thread(target=second)).start()
        with budget.reserved(100):  # A small one never waits.
            assert not entered.wait(0.05)
    thread.join()
    assert entered.is_set()


def test_decoded_pixels_and_their_file_give_one_vector(service):
    photo = ImageSource.from_bytes(cell(3, infected=True))
    of_file, of_pixels = service.vectors(service.model("malaria"), [photo, np.asarray(decode(photo.read()).image)])
    np.testing.assert_allclose(of_file, of_pixels, atol=0.02)


def test_models_are_unloaded_by_their_bytes_and_load_again(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "available_memory", lambda: 1)
    with engine.Engine(Settings(home=tmp_path, workers=1)) as small:
        small.model("malaria")
        small.model("reid")
        assert (small.loaded("malaria"), small.loaded("reid").bundle.name) == (None, "reid")
        assert small.model("malaria").is_loaded

import bentoml
from common import BATCH, PORT, WORKERS, Net
from PIL.Image import Image


@bentoml.service(workers=WORKERS, logging={"access": {"enabled": False}}, metrics={"enabled": False})
class Served:
    def __init__(self):
        self.net = Net()

    @bentoml.api(batchable=BATCH > 1, max_batch_size=max(BATCH, 2))
    def predict(self, images: list[Image]) -> list[list[float]]:
        return self.net.run(list(map(self.net.decode, images)))


if __name__ == "__main__":
    bentoml.serve("on_bentoml:Served", host="127.0.0.1", port=PORT, blocking=True)

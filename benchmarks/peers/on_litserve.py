import litserve
from common import BATCH, PORT, WORKERS, Net


class Api(litserve.LitAPI):
    def setup(self, device):
        self.net = Net()

    def decode_request(self, request):
        return self.net.decode(request["images"].file.read())

    def batch(self, images):
        return images

    def predict(self, images):
        return self.net.run(images) if BATCH > 1 else self.net.run([images])[0]

    def encode_response(self, output):
        return {"output": output}


if __name__ == "__main__":
    api = Api(max_batch_size=BATCH, batch_timeout=0.002 * (BATCH > 1))
    server = litserve.LitServer(api, accelerator="cpu", workers_per_device=WORKERS, fast_queue=True)
    server.run(host="127.0.0.1", port=PORT, log_level="warning", generate_client_file=False)

"""Run by test_ray.py, in a process of its own."""

import json
import sys

import numpy as np
import ray
from ray import serve

from curvelens.app.client import Client, ImageSource, RequestError
from curvelens.serving.cluster import data
from curvelens.serving.cluster.serve import build

folder, port = sys.argv[1], int(sys.argv[2])
ray.init(num_cpus=6, num_gpus=0, include_dashboard=False, object_store_memory=100_000_000, log_to_driver=False)
serve.start(http_options={"host": "127.0.0.1", "port": port})
serve.run(build({"replicas": "2"}))
seen = {"replicas": sum(serve.status().applications["default"].deployments["curvelens"].replica_states.values())}

with Client(f"127.0.0.1:{port}") as client, Client(f"127.0.0.1:{port}", key="") as stranger:
    client.galleries.create("g")
    images = ray.data.read_binary_files(folder, include_paths=True).materialize()
    labelled = images.map(lambda row: row | {"label": row["path"][-5], "metadata": '{"camera": 3}'})
    seen["errors"] = sorted(row["error"][:20] for row in data.load(labelled, "g", actors=1).take_all())
    row = next(row for row in data.embed(images, "reid", actors=1).take_all() if row["path"].endswith("1.jpg"))
    seen["gap"] = float(np.abs(row["embedding"] - client.embed("reid", [f"{folder}/1.jpg"]).results[0].embedding).max())
    hits = [client.search.by_images("g", [f"{folder}/2.jpg"]).results[0].hits[0] for _ in range(8)]
    seen["hits"] = [[hit.label, hit.metadata] for hit in hits]
    try:
        stranger.classify("malaria", [ImageSource.from_bytes(b"x")])
    except RequestError as error:
        seen["stranger"] = error.status
print(json.dumps(seen))

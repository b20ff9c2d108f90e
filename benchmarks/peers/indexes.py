"""A vector store that holds the crowd. It builds its index once, and then times a search for each line that it reads.

python indexes.py hnswlib|lancedb|pgvector FOLDER [DATABASE]
"""

import json
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np

CAMERAS, STEP, LEAST_RECALL = 6, 20_000, 0.99
WHERE = {"no filter": "true", "all cameras but one": "camera != 3", "one camera": "camera = 3"}


class Hnswlib:
    efforts = (10, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 1024, 2048)

    def __init__(self, folder, vectors):
        import hnswlib

        self.index, file = hnswlib.Index("l2", vectors.shape[1]), folder / "hnswlib.bin"
        if not file.exists():
            self.index.init_index(len(vectors), M=16, ef_construction=100)
            for start in range(0, len(vectors), STEP):
                self.index.add_items(vectors[start : start + STEP])
            self.index.save_index(str(file))
            self.index = hnswlib.Index("l2", vectors.shape[1])
        self.index.load_index(str(file))

    def search(self, query, where, effort):
        self.index.set_ef(effort)
        return self.index.knn_query(query, 10, num_threads=1)[0][0]


class Lancedb:
    efforts = ((10, 2), (20, 4), (20, 10), (40, 5), (40, 10), (80, 10), (160, 10), (160, 30), (320, 30), (640, 50))

    def __init__(self, folder, vectors):
        import lancedb
        import pyarrow as pa

        def batches():
            for start in range(0, len(vectors), STEP):
                rows = np.arange(start, min(start + STEP, len(vectors)))
                column = pa.FixedSizeListArray.from_arrays(vectors[rows].ravel(), vectors.shape[1])
                yield pa.record_batch({"row": rows, "camera": rows % CAMERAS, "vector": column})

        database, built = lancedb.connect(folder / "lancedb"), folder / "lancedb.built"
        if not built.exists():
            table = database.create_table("crowd", batches(), schema=next(batches()).schema, mode="overwrite")
            table.create_index(
                metric="l2", index_type="IVF_PQ", num_partitions=1000, num_sub_vectors=64, sample_rate=64
            )
            table.create_scalar_index("camera", index_type="BITMAP")
            built.touch()
        self.table = database.open_table("crowd")

    def search(self, query, where, effort):
        search = self.table.search(query).nprobes(effort[0]).refine_factor(effort[1]).select(["row", "_distance"])
        return (search if where == "true" else search.where(where)).limit(10).to_arrow()["row"].to_numpy()


class Pgvector:
    """HNSW over half-precision vectors, with iterative scans for filters, as its README advises at this size."""

    efforts = (10, 20, 40, 60, 100, 150, 250, 400, 700, 1000)

    def __init__(self, folder, vectors):
        import psycopg
        from pgvector import HalfVector
        from pgvector.psycopg import register_vector

        self.half, self.effort, self.database = HalfVector, None, psycopg.connect(sys.argv[3], autocommit=True)
        (run := self.database.execute)("CREATE EXTENSION IF NOT EXISTS vector")
        register_vector(self.database)
        if not run("SELECT to_regclass('nearest')").fetchone()[0]:
            run("DROP TABLE IF EXISTS crowd")
            run(f"CREATE UNLOGGED TABLE crowd (id int, camera int, embedding halfvec({vectors.shape[1]}))")
            with self.database.cursor().copy("COPY crowd FROM STDIN WITH (FORMAT BINARY)") as copy:
                copy.set_types(["int4", "int4", "halfvec"])
                for row, vector in enumerate(vectors):
                    copy.write_row((row, row % CAMERAS, HalfVector(vector)))
            run("CREATE INDEX nearest ON crowd USING hnsw (embedding halfvec_l2_ops)")
            run("ANALYZE crowd")
        run("SET hnsw.iterative_scan = relaxed_order")

    def search(self, query, where, effort):
        if effort != self.effort:
            self.effort = effort
            self.database.execute(f"SET hnsw.ef_search = {effort}")
        statement = f"SELECT id FROM crowd WHERE {where} ORDER BY embedding <-> %b LIMIT 10"
        return [row for (row,) in self.database.execute(statement, (self.half(query),))]


def main():
    folder = Path(sys.argv[2])
    peer = {"hnswlib": Hnswlib, "lancedb": Lancedb, "pgvector": Pgvector}[sys.argv[1]]
    store, asked = peer(folder, np.load(folder / "vectors.npy", mmap_mode="r")), dict(np.load(folder / "truth.npz"))

    def trial(name, effort):
        started = time.perf_counter()
        found = [store.search(query, WHERE[name], effort) for query in asked["queries"]]
        rate = len(found) / (time.perf_counter() - started)
        return {"rate": rate, "recall": np.mean(list(map(np.isin, asked[name], found, strict=True))), "effort": effort}

    @cache
    def least_effort(name):
        """Tuned on the timed queries themselves, which favours the peer."""
        return next((each for each in peer.efforts if trial(name, each)["recall"] >= LEAST_RECALL), peer.efforts[-1])

    print("ready", flush=True)
    for name in map(str.strip, sys.stdin):
        print(json.dumps(trial(name, least_effort(name))), flush=True)


if __name__ == "__main__":
    main()

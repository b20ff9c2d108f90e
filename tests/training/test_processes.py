import subprocess
import sys
from pathlib import Path

import torch

from curvelens.models.bundle.folder import Bundle
from tests.people import write_people
from tests.pictures import write_classes
from tests.processes import free_port


def test_two_processes_share_each_batch_and_end_alike(tmp_path):
    write_classes(tmp_path / "cells")
    write_people(tmp_path / "people", range(1, 13), range(4))
    torchrun = ("-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1")
    script = Path(__file__).with_name("two_processes.py")
    subprocess.run(
        [sys.executable, *torchrun, f"--master-port={free_port()}", script, tmp_path], check=True, timeout=300
    )
    first, second = (torch.load(tmp_path / f"{rank}.pt", weights_only=True) for rank in range(2))

    assert first["gradient"] == 8  # Of 2w², at w = 2.
    for shared in ("people", "cells", "queue"):
        torch.testing.assert_close(first[shared], second[shared], rtol=0, atol=0)
    assert first["queued"] == 2 * first["cells, labels"].numel()
    assert not first["people, labels"].equal(second["people, labels"])
    assert all(batch.unique(return_counts=True)[1].tolist() == [4, 4] for batch in second["people, labels"])
    assert Bundle.open(tmp_path / "ours").manifest.labels == ("Parasitized", "Uninfected")

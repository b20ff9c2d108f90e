import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.people import write_people
from tests.processes import free_port


def test_two_replicas_serve_what_ray_data_has_loaded(tmp_path, postgres_url):
    (write_people(tmp_path / "crops", range(3), [0], "{who}.jpg") / "x.jpg").write_bytes(b"text")
    # Without this file Ray asks the clouds' metadata services where it runs, even with its statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with tempfile.TemporaryDirectory() as short_enough_for_sockets:
        environment = os.environ | {
            "HOME": str(tmp_path),
            "RAY_TMPDIR": short_enough_for_sockets,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray on the loopback.
            "CURVELENS_DATABASE": postgres_url,
            "CURVELENS_API_KEY": "key",
        }
        command = [sys.executable, Path(__file__).with_name("on_ray.py"), tmp_path / "crops", str(free_port())]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True, timeout=400)
    seen = json.loads(done.stdout.splitlines()[-1])
    assert (seen["replicas"], seen["stranger"], seen["errors"]) == (2, 401, ["", "", "", "This is not an image"])
    assert seen["hits"] == [["2", {"camera": 3}]] * 8
    assert seen["gap"] < 1e-5

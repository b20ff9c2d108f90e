"""Load from `wrk`: one real image in each request, and another in the next."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_SCRIPT = r"""
local requests, sent = {}, 0
function init()
  for path in io.lines("%s") do
    local file = io.open(path, "rb")
    local body = '--cut\r\nContent-Disposition: form-data; name="images"; filename="' .. path:match("[^/]*$")
      .. '"\r\nContent-Type: image/' .. (path:match("png$") or "jpeg") .. '\r\n\r\n'
      .. file:read("*a") .. '\r\n--cut--\r\n'
    file:close()
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "multipart/form-data; boundary=cut"}, body)
  end
end
function request()
  sent = sent + 1
  return requests[sent %% #requests + 1]
end
function done(summary, latency)
  local seconds, errors = summary.duration / 1e6, summary.errors
  print(string.format("[%%f, %%f, %%f, %%f]", (summary.requests - errors.status) / seconds,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    (errors.status + errors.read + errors.timeout) / seconds))
end
"""


class Load(NamedTuple):
    """Answers and failures a second, and milliseconds."""

    rate: float
    p50: float
    p99: float
    failures: float


def wrk(url: str, images: Sequence[Path], connections: int, seconds: int) -> Load:
    with tempfile.TemporaryDirectory() as folder:
        (listed := Path(folder, "images")).write_text("\n".join(map(str, images)))
        (script := Path(folder, "load.lua")).write_text(_SCRIPT % listed)
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=60s", f"--script={script}", url]
        return Load(*json.loads(subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-1]))

"""The share of pictures that are refused, in folders that hold no blood.

python -m benchmarks.refusals FOLDER...
"""

import sys
from pathlib import Path

from benchmarks.harness import server
from curvelens.app.client import Failure
from curvelens.models.images.sources import find_images

MOST = 1000


def main() -> None:
    with server() as running:
        for folder in sys.argv[1:]:
            photos = list(find_images([Path(folder)]))
            photos = photos[:: -(-len(photos) // MOST)]
            as_cells = sum(result.label is None for result in running.client.classify("malaria", photos))
            as_fields = sum(isinstance(result, Failure) for result in running.client.diagnose(photos).results)
            print(f"{folder}: of {len(photos)}, classify refuses {as_cells} and smears refuses {as_fields}")


if __name__ == "__main__":
    main()

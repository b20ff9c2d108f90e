"""Files that hold several pictures."""

import numpy as np

from curvelens.app.tables import hit_table, labelling_table, verdict
from curvelens.models.images.sources import ImageSource
from curvelens.serving.galleries.options import ClassifyOptions, ImageCaptions, ImageSearch
from tests.people import crop, person_image
from tests.pictures import tiff

STACK = ImageSource.from_bytes(tiff(np.stack([person_image(who) for who in range(3)]), photometric="rgb"), "stack.tif")
IMAGES = [ImageSource.from_bytes(b"no image"), crop(5), STACK]


def test_every_answer_names_the_pages_that_were_not_read(service):
    service.galleries.create("g", "malaria")
    answers = [service.items.add("g", IMAGES, ImageCaptions(label="Ada")) for _ in range(2)]
    answers += [service.search.by_images("g", IMAGES, ImageSearch(crop=box)).results for box in (None, (0, 0, 1, 0.5))]
    answers.append(service.classes.classify("g", IMAGES, ClassifyOptions()).results)
    for _, single, several in answers:
        assert "warnings" not in single.model_dump_json()
        assert [(notice.code, "2 to 3" in notice.message) for notice in several.warnings] == [("unread_pages", True)]
    for table in (hit_table(answers[2]), labelling_table(answers[4])):
        assert sum("2 to 3" in (row[-1] or "") for row in table.rows) == 1
    assert "2 to 3" in verdict(answers[2][2])

    combined = service.search.by_images("g", IMAGES, ImageSearch(combine=True)).results[0]
    for shared in (combined, service.search.compare(IMAGES[1:], gallery="g")):
        assert [notice.message.partition(":")[0] for notice in shared.warnings] == ["stack.tif"]

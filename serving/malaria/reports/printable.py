"""The printable report is one self-contained HTML file, with its images inlined."""

from collections.abc import Callable
from importlib import resources

import jinja2
from PIL import Image

from curvelens.models.images.encode import data_url
from curvelens.serving.malaria.reports import wording
from curvelens.serving.malaria.reports.pictures import FieldPhoto
from curvelens.serving.malaria.results import Diagnosis, FieldReading

_MOST_CLOSE_UPS = 120
_OVERLAY_SIDE = 1000
_TEMPLATE: jinja2.Template = jinja2.Template(
    (resources.files(__package__) / "report.html").read_text(encoding="utf-8"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def render_report(diagnosis: Diagnosis, photo: Callable[[int], Image.Image], *, synthetic: bool = False) -> str:
    """Render the report. `photo` loads the image for an index into the results, so one is in memory at a time."""
    checked = sorted(diagnosis.cells_to_check(), key=lambda each: not each.cell.infected)
    shown = checked[:_MOST_CLOSE_UPS]
    overlays, close_ups = dict[int, str](), dict[str, str]()
    for place, result in enumerate(diagnosis.results):
        if isinstance(result, FieldReading) and any(cell.counted for cell in result.cells):
            field = FieldPhoto(result, photo(place))
            overlays[place] = data_url(field.overlay(diagnosis.near_miss_threshold, longer_side=_OVERLAY_SIDE))
            close_ups |= {each.number: data_url(field.close_up(each.cell)) for each in shown if each.field == place}
    decided = [each for each in diagnosis.counted_cells() if each.cell.decision]
    changes = [each for each in decided if each.cell.flagged or each.cell.decision != "healthy"]
    return _TEMPLATE.render(
        diagnosis=diagnosis,
        synthetic=synthetic,
        wording=wording,
        overlays=overlays,
        close_ups=[(each, close_ups[each.number]) for each in shown],
        not_shown=len(checked) - len(shown),
        changes=changes,
        agreed=len(decided) - len(changes),
    )

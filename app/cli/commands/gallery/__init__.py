"""The `gallery` commands."""

from curvelens.app.cli.backend import Commands
from curvelens.app.cli.commands.gallery import classes, contents, searching, whole

app = Commands(help="Labelled images to search, and to classify by.", no_args_is_help=True)
for command in (
    whole.create,
    contents.add,
    searching.search,
    searching.compare,
    classes.classify,
    classes.review,
    classes.describe,
    whole.list_,
    contents.relabel,
    contents.merge,
    whole.remove,
    searching.calibrate,
    whole.reembed,
    whole.export,
    whole.import_,
):
    app.command(command.__name__.removesuffix("_"))(command)

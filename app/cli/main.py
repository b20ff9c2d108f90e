"""The `curvelens` command."""

import logging
import sys

from curvelens.app.cli.backend import Commands
from curvelens.app.cli.commands import (
    data,
    diagnose,
    evaluate,
    experiment,
    gallery,
    images,
    jobs,
    labs,
    models,
    operate,
    serve,
    slides,
    train,
)
from curvelens.models.errors import CurvelensError

app = Commands(
    help="Image encoders on curved spaces: train them, serve them, read blood smears and search galleries.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("up", help="Start the API and the page.")(serve.serve)
app.command("serve", help="Start the API alone.")(serve.serve)
for command in (
    diagnose.diagnose,
    images.classify,
    images.embed,
    train.train,
    train.export,
    evaluate.evaluate,
    experiment.experiment,
    operate.doctor,
    operate.key,
    operate.backup,
    operate.restore,
):
    app.command()(command)
for group in (gallery, models, slides, labs, jobs, data):
    app.add_typer(group.app, name=group.__name__.rpartition(".")[2])


class _Stderr(logging.Handler):
    """A log handler that looks `sys.stderr` up each time, since a progress bar replaces it while it runs."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


def main() -> None:
    logger = logging.getLogger("curvelens")
    logger.addHandler(_Stderr())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        app()
    except CurvelensError as error:
        sys.exit(f"Error: {error.message}")
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}.")
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "torchvision", "timm", "onnxscript", "tensorboard", "matplotlib", "sklearn"):
            raise
        sys.exit("Error: this needs the training libraries. In a checkout, run `pip install '.[train]'`.")

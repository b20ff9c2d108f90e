from functools import partial

from curvelens.app.cli.backend import ConnectedOnDevice, choose_model, image_sources
from curvelens.app.cli.options import AsCsv, AsJson, ImagePaths, ModelName
from curvelens.app.cli.output import check_some_were_read, show, with_progress


def classify(
    backend: ConnectedOnDevice, model: ModelName, paths: ImagePaths, as_json: AsJson = False, as_csv: AsCsv = False
) -> None:
    """Label each image."""
    from curvelens.app.tables import classification_table
    from curvelens.serving.inference.results import Classifications

    labels = backend.describe(model := choose_model(backend, model)).labels
    results = with_progress(partial(backend.classify, model), image_sources(paths))
    show(Classifications(results=results), classification_table(labels, results), as_json=as_json, as_csv=as_csv)
    check_some_were_read(results)


def embed(
    backend: ConnectedOnDevice, model: ModelName, paths: ImagePaths, as_json: AsJson = False, as_csv: AsCsv = False
) -> None:
    """Turn each image into a vector."""
    from curvelens.app.tables import embedding_table
    from curvelens.serving.inference.results import Embeddings

    metric = backend.describe(model := choose_model(backend, model)).metric
    results = with_progress(lambda images: backend.embed(model, images).results, image_sources(paths))
    show(Embeddings(metric=metric, results=results), embedding_table(results), as_json=as_json, as_csv=as_csv)
    check_some_were_read(results)

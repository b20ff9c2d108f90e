from curvelens.models.bundle.manifest import Metric
from curvelens.models.images.sources import find_images
from curvelens.training.engine.evaluation import Evaluation, Evaluator, embed_files


def evaluate(request):
    embeddings = embed_files(list(find_images([request.data])), request.embed).embeddings
    return Evaluation(images=len(embeddings), groups=0, figures=(Metric(name="mean output", value=embeddings.mean()),))


EVALUATOR = Evaluator(lambda request: request.model.recipe.get("task") == "toy", evaluate)

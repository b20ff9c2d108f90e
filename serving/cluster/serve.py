"""The API on Ray Serve: `serve run curvelens.serving.cluster.serve:build replicas=2 database=postgresql://…`."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI
from ray import serve

from curvelens.models.errors import InputError
from curvelens.serving.api.app import create_app
from curvelens.serving.settings import Settings


def build(arguments: Mapping[str, Any]) -> serve.Application:
    """Build the application from `replicas`, each replica's `cores` and `gpus`, and any of the server's settings."""
    options = dict(arguments)
    replicas, cores, gpus = (
        float(options.pop(name, usual)) for name, usual in (("replicas", 2), ("cores", 1), ("gpus", 0))
    )
    settings = Settings.load(**options | {"workers": 1, "cores": max(1, round(cores))})
    # Ray may listen on any address, so a key is needed. It must be given, or each machine would generate another.
    if not settings.api_key or (replicas > 1 and not settings.database):
        raise InputError("On Ray, curvelens needs CURVELENS_API_KEY, and CURVELENS_DATABASE for several replicas.")

    def app() -> FastAPI:
        return create_app(settings)

    @serve.deployment(
        name="curvelens",
        num_replicas=int(replicas),
        max_ongoing_requests=settings.max_requests,
        max_queued_requests=settings.max_requests,
        ray_actor_options={"num_cpus": cores, "num_gpus": gpus},
        logging_config={"enable_access_log": False},  # A path may hold a name.
    )
    @serve.ingress(app)
    class Replica:
        pass

    application: serve.Application = Replica.bind()  # type: ignore[attr-defined]
    return application

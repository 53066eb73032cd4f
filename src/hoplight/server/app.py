"""The routes."""

from dataclasses import asdict
from importlib.metadata import version
from typing import Annotated, Any

import fastapi
from fastapi import FastAPI
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.responses import PlainTextResponse, Response

from hoplight.experiments.results import Results
from hoplight.server import answers, inputs, outputs, shortcut
from hoplight.server.explorer_routes import add_explorer
from hoplight.server.guard import Guard, is_public
from hoplight.server.health import is_ready
from hoplight.server.problems import REFUSED, refusal
from hoplight.server.service import Service

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": outputs.Problem, "description": meaning}
    for status, meaning in {
        400: "The body cannot be read.",
        401: "The token is missing or wrong.",
        403: "The request came from a page on another site, or its token does not allow this route.",
        413: "The body is too large.",
        415: "The body is not marked as JSON.",
        422: "A field is wrong, and `field` names it.",
        503: "The server is overloaded, or cannot reach its store. Try again.",
    }.items()
}
_Named = Annotated[inputs.Id, fastapi.Query()]


def create_app(service: Service) -> FastAPI:
    app = FastAPI(
        title="Hoplight",
        version=version("hoplight"),
        lifespan=lambda _: service.running(),
        responses=_PROBLEMS,
        exception_handlers=dict.fromkeys(REFUSED, refusal),
        generate_unique_id_function=lambda route: route.name,
        # The documentation pages load from a CDN, and traces would hold users' ids.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for add_routes in (_add_queries, _add_writes, _add_placements, _add_monitoring, add_explorer):
        add_routes(app, service)
    route = next(route for route in app.routes if getattr(route, "path", None) == shortcut.PATH)
    app.add_middleware(shortcut.Shortcut, service=service, route=route)
    app.add_middleware(Guard, options=service.options, metrics=service.metrics)
    if service.options.token:
        _describe_token(app.openapi())
    return app


def _add_queries(app: FastAPI, service: Service) -> None:
    @app.post(shortcut.PATH, response_model=outputs.PlacedAnswer)
    async def recommend(query: inputs.Query) -> Response:
        """The best items for a user, a history, a session or an item."""
        return await shortcut.list_response(service, query)

    @app.post("/v1/predict")
    async def predict(body: inputs.Pairs) -> outputs.Predictions:
        """A rating or a click probability for each pair, in their order."""
        live = await service.live_events([pair.user for pair in body.pairs])
        return await service.compute(lambda: answers.predict(live, body.pairs, body.kind))


def _add_writes(app: FastAPI, service: Service) -> None:
    @app.post("/v1/events")
    async def add_events(body: inputs.Events) -> outputs.Receipt:
        """Stores all the events or none. The next recommendation reflects them."""
        return await service.record(body)

    @app.post("/v1/items")
    async def change_items(body: inputs.ItemChanges) -> outputs.CatalogueSize:
        """Adds, alters, hides or shows items. The next recommendation reflects it."""
        model = await service.change(body.stored())
        return {"items": len(model.data.catalogue), "hidden": len(model.metadata.hidden)}

    @app.delete("/v1/history")
    async def delete_history(user: _Named) -> outputs.Erasure:
        """Erases the user's events and lists. What the model holds of them is unused until an update drops it."""
        return {"erased": await service.erase(user)}


def _add_placements(app: FastAPI, service: Service) -> None:
    @app.get("/v1/placements")
    async def list_placements() -> outputs.Placements:
        """The placements being served, and their variants."""
        described: Any = [
            {"name": name, "goal": one.design.goal, "variants": [asdict(variant) for variant in one.variants.values()]}
            for name, one in service.site.served.site.placements.items()
        ]
        return {"placements": described}

    @app.get("/v1/results")
    async def read_results(placement: inputs.Name, test: inputs.Name | None = None, series: bool = False) -> Results:
        """How each variant of a placement has done. The error rate of `winner` holds however often one looks."""
        return await service.results(placement, test, series)


def _add_monitoring(app: FastAPI, service: Service) -> None:
    @app.get("/health")
    async def health() -> outputs.Health:
        """Whether the server has the newest model, scores requests, and can write its store. Always a 200."""
        problems = service.coordinator.problems
        version = service.live.model.metadata.version
        return {"status": "degraded" if problems else "ok", "version": version, "problems": problems}

    @app.get("/ready")
    async def ready() -> outputs.Health:
        """For a load balancer: a 503 while the server cannot score requests or write its store."""
        if not is_ready(problems := service.coordinator.problems):
            raise fastapi.HTTPException(503, f"Not ready: {', '.join(problems)}. The log says why.")
        return await health()

    @app.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """In Prometheus' text format."""
        return Response(await service.coordinator.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _describe_token(description: dict[str, Any]) -> None:
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in description["paths"].items():
        for operation in operations.values():
            operation["security"] = [] if is_public(path) else [{"token": []}]

"""The explorer's page, and the routes that it needs besides recommendations and results."""

import mimetypes
from pathlib import Path
from typing import Annotated

from fastapi import FastAPI, Query
from fastapi.staticfiles import StaticFiles
from starlette.responses import FileResponse

from hoplight.server import inputs, lookups
from hoplight.server.preview import Verdict, preview
from hoplight.server.service import Service

_FILES = Path(__file__).with_name("explorer")
_Named = Annotated[inputs.Id, Query()]
_Typed = Annotated[str, Query(max_length=200)]


def add_explorer(app: FastAPI, service: Service) -> None:
    @app.get("/v1/model")
    async def about_model() -> lookups.About:
        """The model and the size of its data."""
        users = lookups.example_users(service.live.model)
        return lookups.about(await service.live_events(users), users, service.options.notice)

    @app.get("/v1/items")
    async def find_items(
        q: _Typed = "",
        item: Annotated[list[inputs.Id] | None, Query(max_length=100)] = None,
        k: Annotated[int, Query(ge=1, le=100)] = 30,
        offset: Annotated[int, Query(ge=0)] = 0,
        context: Annotated[inputs.Id | None, Query()] = None,
    ) -> lookups.Cards:
        """The items with these ids, and whether each fits `context`. Or else `k` matches for `q`, after `offset`."""
        model = service.live.model
        if item:
            return await service.compute(lambda: lookups.cards(model, item, context))
        return await service.compute(lambda: lookups.search(model, q, k, offset))

    @app.get("/v1/values")
    async def find_values(attribute: _Named, q: _Typed = "") -> lookups.Values:
        """An attribute's commonest values that hold `q`."""
        return await service.compute(lambda: lookups.values(service.live.model, attribute, q))

    @app.get("/v1/history")
    async def read_history(user: _Named) -> lookups.History:
        """The likes that a feed for this user starts from."""
        live = await service.live_events([user])
        return await service.compute(lambda: lookups.history(live, user))

    @app.get("/v1/contexts")
    async def list_contexts(item: _Named) -> lookups.Contexts:
        """The points of view that an item can best be seen from."""
        return await service.compute(lambda: lookups.contexts(service.live.model, item))

    @app.post("/v1/preview", name="preview")
    async def preview_draft(body: inputs.Preview) -> Verdict:
        """How a new item would do for someone. Nothing is stored."""
        live = await service.live_events([body.user])
        return await service.build(lambda: preview(live, body))

    @app.get("/", include_in_schema=False)
    async def explorer() -> FileResponse:
        return FileResponse(_FILES / "index.html")

    # Some Windows registries call scripts plain text, which browsers refuse to run.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/explorer", StaticFiles(directory=_FILES))

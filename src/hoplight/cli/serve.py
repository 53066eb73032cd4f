"""The command that puts a model behind HTTP."""

import importlib.util
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from hoplight.cli.options import StorePlace
from hoplight.cli.process import limit_threads
from hoplight.errors import missing_extra
from hoplight.machine import thread_count

Port = Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))]
Positive = Parameter(validator=validators.Number(gt=0))


def serve(
    model: Path,
    /,
    *,
    config: Path | None = None,
    port: Port = 8000,
    host: str = "127.0.0.1",
    token: Annotated[str | None, Parameter(env_var="HOPLIGHT_TOKEN")] = None,
    ask_token: Annotated[str | None, Parameter(env_var="HOPLIGHT_ASK_TOKEN")] = None,
    event_token: Annotated[str | None, Parameter(env_var="HOPLIGHT_EVENT_TOKEN")] = None,
    store: StorePlace = None,
    allow_volatile_store: Annotated[bool, Parameter(env_var="HOPLIGHT_ALLOW_VOLATILE_STORE")] = False,
    queue: Annotated[int, Positive] = 256,
    max_body: Annotated[int, Positive] = 1_000_000,
    workers: Annotated[int, Positive] = 1,
    threads: Annotated[int | None, Positive] = None,
    device: str = "cpu",
    approximate: bool = False,
    wording: Path | None = None,
) -> None:
    """Answer HTTP requests, take live events, and show the explorer.

    Args:
        model: A model folder. When it is replaced, the server moves to the new model.
        config: A TOML file of placements and their variants. When it changes, the server reads it again.
        port: 0 takes any free port.
        host: The address to listen on. Any but loopback needs a token.
        token: A secret of 16 characters or more, which requests must then carry. It allows everything.
        ask_token: One that allows only recommendations and predictions.
        event_token: One that allows only sending events.
        store: Where events go: an SQLite file or a Redis URL. By default MODEL.events.sqlite.
        allow_volatile_store: Write to a Redis that may lose acknowledged events in a crash.
        queue: How many requests may wait for each worker. Any more get a 503.
        max_body: The largest request, in bytes.
        workers: Processes that answer, on Linux. They share the model's memory.
        threads: Those that each worker scores with. By default its share of the cores, less one for HTTP.
        device: A PyTorch device, such as cuda.
        approximate: Search a very large catalogue by an index. It needs the `ann` extra.
        wording: A TOML file that rewords or translates the reasons.
    """
    check_extra()
    limit_threads(threads or max(1, thread_count() // workers - 1))
    from hoplight.server.options import Options
    from hoplight.server.run import run

    options = Options(
        model=model,
        config=config,
        wording=wording,
        host=host,
        port=port,
        token=token,
        ask_token=ask_token,
        event_token=event_token,
        store=store,
        queue=queue,
        max_body=max_body,
        workers=workers,
        device=device,
        approximate=approximate,
        allow_volatile_store=allow_volatile_store,
    )
    run(options)


def check_extra() -> None:
    if not all(importlib.util.find_spec(name) for name in ("fastapi", "uvicorn", "prometheus_client")):
        raise missing_extra("The server", "serve")

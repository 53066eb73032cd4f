"""The command that needs no data."""

from pathlib import Path

from hoplight.cli.serve import Port, check_extra


def demo(*, out: Path | None = None, serve: bool = False, port: Port = 8000) -> None:
    """Fit a small film catalogue and a small shop, and print explained recommendations.

    Args:
        out: A new folder for the demo's tables and models. By default hoplight-demo.
        serve: Then serve the films' model, with the explorer.
        port: The port to serve on.
    """
    if serve:
        check_extra()
    from hoplight.demo import NOTICE, tour

    model = tour.run(out)
    if serve:
        from hoplight.server.options import Options
        from hoplight.server.run import run

        run(Options(model, port=port, notice=NOTICE))

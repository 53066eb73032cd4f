"""The command that needs no data."""

from pathlib import Path


def demo(*, out: Path | None = None) -> None:
    """Fit a small film catalogue, and print explained recommendations.

    Args:
        out: A new folder for the demo's tables and model. By default hoplight-demo.
    """
    from hoplight.demo.tour import run

    run(out)

"""An earlier version's package and its fit with no options, to time and to serve beside this one's."""

import io
import os
import subprocess
import tarfile
from pathlib import Path

import cyclopts

from benchmarks.figures import hoplight_command


def main(revision: str, data: Path, out: Path):
    """Writes OUT/src and OUT/model."""
    archive = subprocess.run(["git", "archive", revision, "src"], check=True, stdout=subprocess.PIPE).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(out, filter="data")
    hoplight_command("fit", data, "--out", out / "model", env=os.environ | {"PYTHONPATH": str(out / "src")})


if __name__ == "__main__":
    cyclopts.run(main)

"""Other libraries on the same data. Their requirements clash with ours, so each gets an environment of its own."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from benchmarks.figures import figures_of

ROOT = Path(__file__).parents[2]
HOMES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hoplight-peers"
REQUIREMENTS = {
    "recbole": ["recbole==1.2.1", "numpy<2", "pandas<2.3", "scipy<1.13", "setuptools<80"],
    "rectools": ["rectools[torch]==0.19.0"],  # It brings implicit.
}
SHARED_REQUIREMENTS = ["torch==2.13.0", "polars"]


def python_of(peer):
    home = HOMES / peer
    HOMES.mkdir(parents=True, exist_ok=True)
    with FileLock(HOMES / f"{peer}.lock"):
        if not (home / "ready").exists():
            subprocess.run([sys.executable, "-m", "venv", home], check=True)
            install = [home / "bin/pip", "install", "--quiet", *SHARED_REQUIREMENTS, *REQUIREMENTS[peer]]
            subprocess.run(install, check=True, stdout=sys.stderr)
            (home / "ready").touch()
    return home / "bin/python"


def run_in(peer, module, *arguments):
    """What the module shows in the peer's environment. It starts in an empty folder, so paths must be absolute."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONWARNINGS": "ignore"}
    with tempfile.TemporaryDirectory() as scratch:
        return figures_of(module, *arguments, python=python_of(peer), cwd=scratch, env=environment)

"""Other libraries on the same logs. Their requirements clash with ours, so each gets an environment of its own."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
REQUIREMENTS = {
    "recbole": ["recbole==1.2.1", "torch==2.13.0", "numpy<2", "pandas<2.3", "scipy<1.13", "setuptools<80"],
    "rectools": ["rectools==0.19.0"],  # It brings implicit.
}


def run(peer, folder):
    home = ROOT / ".venv" / "peers" / peer
    if not (home / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", *REQUIREMENTS[peer]], check=True, stdout=sys.stderr)
        (home / "ready").touch()
    with tempfile.TemporaryDirectory() as scratch:
        command = [home / "bin/python", "-W", "ignore", "-m", f"benchmarks.peers.on_{peer}", folder]
        subprocess.run(command, check=True, cwd=scratch, env=os.environ | {"PYTHONPATH": str(ROOT)})

"""Runs a module in a peer's environment. The arguments are the peer, the module, and the module's own."""

import sys

from benchmarks.figures import show
from benchmarks.peers import run_in

if __name__ == "__main__":
    for figures in run_in(*sys.argv[1:]):
        show(**figures)

"""All the CPU's speed figures, in 35 minutes. PYTHON has torch, and RECORDINGS is the folder of FSDD.

uv run python benchmarks/everything.py PYTHON RECORDINGS
"""

import subprocess
import sys

from compare import HERE

if __name__ == "__main__":
    peer, recordings = sys.argv[1:]
    parts = {"compare": [peer, "steps"], "shapes": [peer], "pieces": [peer], "cells": [], "streams": [], "commands": []}
    parts |= {"threads": [recordings], "boards": []}
    for name, arguments in parts.items():
        print(f"# {name}", flush=True)
        subprocess.run([sys.executable, HERE / f"{name}.py", *arguments], check=True)

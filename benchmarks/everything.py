"""All the CPU's speed figures, in about twenty minutes. PYTHON is an interpreter that has torch.

uv run python benchmarks/everything.py PYTHON
"""

import subprocess
import sys

from compare import HERE

if __name__ == "__main__":
    peer = sys.argv[1]
    parts = {"compare": [peer, "steps"], "shapes": [peer], "pieces": [peer], "cells": [], "streams": [], "commands": []}
    for name, arguments in parts.items():
        print(f"# {name}", flush=True)
        subprocess.run([sys.executable, HERE / f"{name}.py", *arguments], check=True)

"""Makes recipes/sums.txt, the text that the charlm recipe trains on until it is given a real one.

uv run python scripts/make_sums.py
"""

import random
from pathlib import Path

SMALL = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen
    eighteen
""".split()
FORMS = ("{a} and {b} make {c}.", "Take {a} from {c}, and {b} is left.", "What is {a} plus {b}? It is {c}.")


def main():
    rng, lines = random.Random(0), []
    for _ in range(2500):
        a, b = rng.randrange(10), rng.randrange(10)
        line = rng.choice(FORMS).format(a=SMALL[a], b=SMALL[b], c=SMALL[a + b])
        lines.append(line[0].upper() + line[1:] + "\n")
    (Path(__file__).parent.parent / "recipes" / "sums.txt").write_text("".join(lines))


if __name__ == "__main__":
    main()

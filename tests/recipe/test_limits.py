"""Each case runs under a cap on memory and processor time, and must be refused before it reaches either."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

DRIVER = """
import json, resource, sys, psutil
import nervpy
nervpy.train("tones.toml", set={"gconf.epochs": 1}, progress=False)
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(psutil.Process().cpu_times()[:2])) + 60,) * 2)
for name in sys.argv[1:]:
    try:
        nervpy.train(name, progress=False)
    except nervpy.NervpyError as error:
        print(json.dumps(str(error)[-400:]))
"""


def main(chain):
    return f'[layers]\nmain = "{chain} >> affine(3)"'


def doubling(form, first):
    return f'[vars]\nv0 = {first}\nhidden = "${{v25}}"\n' + "".join(
        f'v{k + 1} = "{form.replace("@", f"v{k}")}"\n' for k in range(25)
    )


CASES = {
    '[vars]\nhidden = "${9**9**9}"': "cannot work out",
    '[vars]\nhidden = "${' + "(" * 500 + "1" + ")" * 500 + '}"': "nested",
    '[vars]\nhidden = "${' + "1+" * 20_000 + '1}"': "20000 characters",
    doubling("${@}${@}", '"ha"'): "limit of 100000 characters",
    doubling("${[@, @]}", "[1]"): "limit of 100000 items",
    '[vars]\nv0 = 1\nhidden = "${v900}"\n' + "".join(f'v{k + 1} = "${{v{k}}}"\n' for k in range(900)): "30 deep",
    "[data" + ".a" * 900 + "]": "nest 20 deep",
    "#" * 2**20: "bytes",
    main("1000000000 * relu()"): "limit of 5000 parts",
    main("99 * (99 * (99 * (99 * relu())))"): "limit of 5000 parts",
    main("f(0)") + '\n"f(n)" = "f(n + 1)"': "cycle",
    main("splice(1000000000)"): "less than or equal to 10000",
    "[data]\njoin = { train = 1000000000000 }": "less than or equal to 1000000",
    "[data]\njoin = { train = 1000000, words = [900, 1000] }": "20,000,000 words",
    "[data]\nsample_rate = 1000000000": "less than or equal to 768000",
    "[inputs.feats]\nwindow_ms = 1e9": "less than or equal to 1000",
    "[gconf]\nchunk_steps = 1000000000": "less than or equal to 1000000",
    "[gconf]\nbatch_size = 1000000000\nbuffer_size = 10": "limit of 1,000,000",
    main("combiner(outputs=1000000000) >> add()"): "1000",
    main("lstm(100000)"): "100,000 x 400,000 values, which is 149.0 GiB before any gradient",
    main("3 * affine(6000)"): "make the layers narrower or fewer",
    main("affine(200000) >> relu() >> relu()"): "set gconf.batch_frames = ",
}


@pytest.mark.slow
def test_what_is_past_a_limit_is_refused_within_the_caps(tones):
    for k, text in enumerate(CASES):
        Path(f"{k}.toml").write_text(f'include = ["tones.toml"]\n{text}')
    for k in range(30):
        Path(f"fan{k}.toml").write_text(f'include = ["fan{k + 1}", "fan{k + 1}"]' if k < 29 else "")
    names = [*(f"{k}.toml" for k in range(len(CASES))), "fan0.toml"]
    done = subprocess.run([sys.executable, "-c", DRIVER, *names], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for wanted, line in zip([*CASES.values(), "100 files"], done.stdout.splitlines(), strict=True):
        assert wanted in json.loads(line)

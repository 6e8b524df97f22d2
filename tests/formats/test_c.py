"""Exports to C: the command, the files, and the operations that random graphs do not reach."""

import itertools
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from in_c import STRICT, TARGETS, on, require
from random_models import in_int8, random_model

import nervpy
from nervpy import NervpyError
from nervpy.cli import main
from nervpy.core import registry
from nervpy.formats.c import checking, costs, running
from nervpy.formats.c.models import printed
from nervpy.formats.c.self_test import self_test
from nervpy.formats.c.source import Facts, Printed
from nervpy.program.description import Description
from nervpy.program.program import input_value

SLOW_TARGETS = ["gcc", *(pytest.param(target, marks=pytest.mark.slow) for target in TARGETS[1:])]
LABELS = ['a"b\\', "*/ int x; /*", "??/", "é\n$1", "%s\x017"]


def test_the_command_writes_two_files_that_cxx_can_call_and_labels_stay_text(trained):
    require("gcc", "g++")
    model = nervpy.load(trained / "run")
    model.inputs["label"].classes = LABELS[:3]
    model.save("model.safetensors")
    shown = CliRunner().invoke(main, ["export", "model.safetensors", "-o", "my-net.c"], catch_exceptions=False).output
    assert "my-net.h" in shown and "my_net_" in shown and "KB of RAM" in shown
    assert not re.search(r"\b(malloc|calloc)\b", Path("my-net.c").read_text())
    Path("main.cpp").write_text(
        '#include <cstdio>\n#include "my-net.h"\nstatic my_net_state state;\n'
        'int main() { for (auto label : my_net_labels) std::printf("%s|", label); return !my_net_self_test(&state); }'
    )
    subprocess.run(["gcc", *STRICT, "-Dmy_net_SELF_TEST", "-c", "my-net.c"], check=True)
    subprocess.run(["g++", "-Wall", "-Werror", "-fsyntax-only", "-xc++", "my-net.c"], check=True)
    subprocess.run(["g++", "main.cpp", "my-net.o"], check=True)
    assert subprocess.check_output("./a.out").decode().split("|")[:-1] == LABELS[:3]
    assert not re.search(r" [bBdD] (?!my_net_labels)", subprocess.check_output(["nm", "my-net.o"], text=True))


def test_any_text_can_be_a_label_or_a_layers_name():
    require("gcc")
    d, x = Description(), input_value("x */", 2)
    d.layers = {"*/ #error $ \n": (y := x * d.row(np.float32([[1, 2]])),)}
    source, header = Printed(d.program([x], [y]), Facts(labels=LABELS)).files("m", "m.h")
    Path("m.h").write_text(header)
    show = "int main(void) { for (int k = 0; k < m_LABELS; k++) fputs(m_labels[k], stdout); return 0; }"
    Path("m.c").write_text(f"{source}#include <stdio.h>\n{show}\n")
    subprocess.run(["gcc", *STRICT, "m.c"], check=True)
    assert subprocess.check_output("./a.out").decode() == "".join(LABELS)


def test_only_an_unedited_export_is_replaced(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    model = random_model("affine(2)")
    result = nervpy.export(model, "a.c")
    assert result["is_checked"] is False and "largest_error" not in result
    Path("a.c").write_bytes(Path("a.c").read_bytes().replace(b"\n", b"\r\n"))  # as git may check it out
    nervpy.export(model, "a.c")
    Path("a.h").write_text(edited := "/* mine */\n" + Path("a.h").read_text())
    with pytest.raises(NervpyError, match=r"a\.h"):
        nervpy.export(model, "a.c")
    assert Path("a.h").read_text() == edited


@pytest.mark.parametrize(
    ("chain", "name", "message"),
    [
        ("lstm(3, direction='both')", "a.c", "looks ahead to the end"),
        ("opaque()", "a.c", "layer opaque0 is only Python"),
        ("affine(2)", "math.c", "standard header"),
        ("affine(2)", 'a".c', "ASCII letters"),
    ],
)
def test_what_cannot_be_printed_is_refused(chain, name, message, monkeypatch):
    class Opaque(nervpy.Layer):
        def propagate(self, input, output):
            output[0][...] = input[0]

    monkeypatch.setitem(registry._types, "opaque", Opaque)
    with pytest.raises(NervpyError, match=message):
        nervpy.export(random_model(chain), name)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("compiler", "message"), [("gcc -Dtanhf=sinf -fno-builtin -w", "self-test"), ("false", "failed")]
)
def test_a_file_that_fails_its_check_is_not_kept(compiler, message, monkeypatch):
    require("gcc")
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(NervpyError, match=message):
        nervpy.export(random_model("tanh()"), "a.c")
    assert not list(Path().iterdir())


def test_the_comparison_can_fail_too(monkeypatch):
    options, model, other = on("gcc", monkeypatch), random_model("affine(2)"), random_model("affine(2)", seed=1)
    with pytest.raises(NervpyError, match="outputs differ"):
        checking.largest_error(other, code := printed(model), checking.examples(model, code), **options)


@pytest.mark.parametrize("target", SLOW_TARGETS)
def test_fourier_transforms_of_any_size_and_the_logarithm(target, monkeypatch):
    sizes, d, x = (2, 7, 30, 64, 200, 238, 512, 1411, 2048), Description(), input_value("x", 2048)
    spectra = [d.rfft(x[:size]) for size in sizes]
    results = [*spectra, *map(d.irfft, spectra, sizes), nervpy.cumat.log(x * x)]
    code = Printed(d.program([x], [nervpy.cumat.concat(*results)]), Facts())
    row = np.random.default_rng(0).standard_normal(2048).astype(np.float32)
    ((found,),) = running.run(code, [row[None]], **on(target, monkeypatch)).frames
    transforms = [np.fft.rfft(row[:size].astype(float)) for size in sizes]
    wanted = [*(np.append(k.real, k.imag) for k in transforms), *(row[:size] for size in sizes), np.log(row * row)]
    for own, reference in zip(np.split(found, np.cumsum([k.width for k in results])), wanted):
        assert np.abs(own - reference).max(initial=0) <= 5e-7 * np.abs(reference).max()


@pytest.mark.parametrize("target", SLOW_TARGETS)
def test_a_deep_product_at_full_scale_is_exact(target, monkeypatch):
    """A Cortex-M4's sums have 8 bits less room, and its operands need all their 16."""
    floats = random_model("affine(7)", widths=(1301,))
    signs = np.sign(np.random.default_rng(0).standard_normal((1301, 7)))
    signs[:, :2] = -1, 1
    next(iter(floats.params)).trans[...] = signs
    model, x = in_int8(floats), np.float32(100 * np.vstack([signs.T, -signs.T, np.zeros(1301)]))
    assert np.array_equal(running.run(printed(model), [x], **on(target, monkeypatch)).frames[0], model.run(x))


@pytest.mark.parametrize("target", SLOW_TARGETS)
@pytest.mark.parametrize(
    ("chain", "options"),
    [("concat() >> gru(7) >> affine(3)", {"widths": (5, 9)}), ("embedding(6, 5) >> rnn(4)", {"classes": 6})],
)
def test_several_inputs_and_class_numbers(chain, options, target, monkeypatch):
    for model in (floats := random_model(chain, **options), in_int8(floats, "c")):
        code, settings = printed(model), on(target, monkeypatch) | {"self_test": self_test(model, printed(model))}
        assert checking.largest_error(model, code, checking.examples(model, code), **settings) < 1e-5


@pytest.mark.slow
def test_measuring_bears_out_the_estimates_and_show_has_them(trained):
    require(running.ARM_GCC, running.QEMU)
    layer_norm = in_int8(random_model("2 * lstm(32, layer_norm=true) >> affine(3)"), "c")
    for model in (nervpy.load(trained / "run"), layer_norm):
        result = nervpy.export(model, "a.c", measure=True)
        assert nervpy.show(model)["in_c"].items() <= result.items()
        assert result["flash_bytes"] == pytest.approx(result["boards"]["m4"]["flash_bytes"], rel=0.25)
        assert all(0 <= result["ram_bytes"] - k["ram_bytes"] < costs.STACK_BYTES for k in result["boards"].values())
    assert result["boards"]["m4"]["instructions_a_step"] > result["multiply_adds_a_step"] > 12_000


@pytest.mark.slow
@pytest.mark.parametrize("level", ["-O0", "-Os", "-O3 -ffast-math"])
@pytest.mark.parametrize("board", running.BOARDS)
def test_other_optimisations_pass_the_self_test_on_boards(trained, board, level):
    require(running.ARM_GCC, running.QEMU)
    nervpy.quantize(trained / "run", "int8.safetensors", target="c")
    for model in map(nervpy.load, (trained / "run", "int8.safetensors")):
        code = printed(model)
        assert running.run(code, [], board, level.split(), self_test(model, code)).passes_self_test


@pytest.mark.slow
def test_it_compiles_for_other_cores_with_clang_and_as_cxx(trained):
    require(running.ARM_GCC, "clang")
    nervpy.quantize(trained / "run", "int8.safetensors", target="c")
    nervpy.export("int8.safetensors", "a.c")
    library = Path(subprocess.check_output([running.ARM_GCC, "-print-file-name=libc.a"], text=True).strip())
    headers = next(k for k in (library.parent.parent / "include", Path("/usr/include/newlib")) if k.is_dir())
    clang = f"clang --target=arm-none-eabi -isystem {headers} -fno-omit-frame-pointer"
    cores = ["m0", "m3", "m4 -mfloat-abi=soft", "m4 -mfloat-abi=hard", "m7 -mfloat-abi=hard", "m55 -mfloat-abi=hard"]
    for compiler, core in itertools.product((running.ARM_GCC, f"{running.ARM_GCC} -xc++", clang), cores):
        command = f"{compiler} -mthumb -mcpu=cortex-{core} -O2 -Wall -Wextra -Werror -c a.c"
        done = subprocess.run(command.split(), capture_output=True, text=True)
        assert not done.returncode, command + done.stderr[:500]

"""Prints the Fourier transform of a real frame, of any size.

Each pass joins `radix` spectra of interleaved subsequences into one that is so many times as long. A real signal's
spectrum is symmetric, so only its first half is kept. The small transform of a pass is printed in full, and its values
stay in registers.
"""

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nervpy.formats.c import text
from nervpy.formats.c.memory import Buffer, Memory
from nervpy.formats.c.products import Printer
from nervpy.program.values import Value

FIRST_RADIX, LATER_RADIX = 32, 16  # at most: as many real or complex values as a Cortex-M4 has registers for


class Term(NamedTuple):
    """A factor is carried along until it can go into a multiply-add."""

    factor: float
    name: str = ""


type Complex = tuple[Term, Term]
ZERO = Term(0)


class Codelet:
    """Straight-line code."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._sums: dict[str, str] = {}

    def named(self, code: str) -> Term:
        if code not in self._sums:
            self._sums[code] = f"t{len(self._sums)}"
            self.lines.append(f"const float {self._sums[code]} = {code};")
        return Term(1, self._sums[code])

    def sum(self, a: Term, b: Term) -> Term:
        if not a.factor or not b.factor:
            return a if a.factor else b
        a, b = sorted((a, b), key=lambda term: (-round(abs(term.factor), 9), term.name))
        ratio = b.factor / a.factor
        scaled = b.name if math.isclose(abs(ratio), 1) else f"{text.number(abs(ratio), True)} * {b.name}"
        return self.named(f"{a.name} {'+' if ratio > 0 else '-'} {scaled}")._replace(factor=a.factor)

    def turned(self, z: Complex, turns: float) -> Complex:
        w = cmath.rect(1, -2 * math.pi * turns)
        cos, sin = (round(part, 15) for part in (w.real, w.imag))
        real, imaginary = (_times(z[0], cos), _times(z[1], -sin)), (_times(z[1], cos), _times(z[0], sin))
        if math.isclose(abs(cos), abs(sin)) or not all(term.factor for term in real):
            return self.sum(*real), self.sum(*imaginary)
        return self._weighted(*real), self._weighted(*imaginary)

    def _weighted(self, a: Term, b: Term) -> Term:
        a, b = sorted((a, b), key=lambda term: term.name)
        first, second = (f"{text.number(abs(term.factor), True)} * {term.name}" for term in (a, b))
        total = self.named(f"{first} {'+' if a.factor * b.factor > 0 else '-'} {second}")
        return total._replace(factor=math.copysign(1, a.factor))

    def transform(self, loads: Sequence[Sequence[str]]) -> list[Complex]:
        """Of values that are each loaded only when they are needed, which leaves the most registers free."""
        size = len(loads)
        if size == 1:
            real, imaginary, *_ = *map(self.named, loads[0]), ZERO, ZERO
            return [(real, imaginary)]
        radix = _least_factor(size)
        parts = [self.transform(loads[first::radix]) for first in range(radix)]
        results: dict[int, Complex] = {}
        for k in range(size // radix):
            turned = [self.turned(part[k], first * k / size) for first, part in enumerate(parts)]
            turned[1:] = [(real, self._without_negation(imaginary)) for real, imaginary in turned[1:]]
            for q in range(radix):
                total = ZERO, ZERO
                for real, imaginary in (self.turned(z, first * q / radix) for first, z in enumerate(turned)):
                    total = self.sum(total[0], real), self.sum(total[1], imaginary)
                results[k + q * size // radix] = total
        return [results[k] for k in range(size)]

    def stored(self, stores: Sequence[tuple[str, Term]]) -> list[str]:
        """The lines that the stores need, with each store as early as it can be."""
        stores = [(place, self._without_negation(term)) for place, term in stores]
        lines, needed = [], {term.name for _, term in stores}
        for line, name in zip(reversed(self.lines), reversed(self._sums.values())):
            if name in needed:
                needed |= text.words(line)
                lines += [*(f"{place} = {_code(term)};" for place, term in stores if term.name == name), line]
        return [*(f"{place} = 0;" for place, term in stores if not term.factor), *reversed(lines)]

    def _without_negation(self, term: Term) -> Term:
        code = next((code for code, name in self._sums.items() if name == term.name), "")
        first, minus, second = code.partition(" - ")
        return _times(self.named(f"{second} - {first}"), -term.factor) if minus and term.factor < 0 else term


def _times(term: Term, factor: float) -> Term:
    return Term(term.factor * factor, term.name) if term.factor * factor else ZERO


def _code(term: Term) -> str:
    if math.isclose(abs(term.factor), 1):
        return term.name if term.factor > 0 else f"-{term.name}"
    return f"{text.number(term.factor, True)} * {term.name}"


def _least_factor(size: int) -> int:
    return next(k for k in range(2, size + 1) if size % k == 0)


def radices(size: int) -> list[int]:
    found: list[int] = []
    while size > 1 or not found:
        most = LATER_RADIX if found else FIRST_RADIX
        smooth = (k for k in range(most, 1, -1) if size % k == 0 and 30**5 % k == 0)
        found.append(next(smooth, 0) or (_least_factor(size) if size > 1 else 1))
        size //= found[-1]
    return found


def samples_read(size: int, nonzero: int) -> int:
    """Of a frame that ends in zeros."""
    radix = radices(size)[0]
    return size if 30**5 % radix else -(-nonzero * radix // size) * (size // radix)


def _pass(out: Buffer, x: Buffer, size: int, length: int, radix: int, memory: Memory) -> str:
    """From spectra of `length` to those of `length * radix`. Each is [bin][subsequence], with the real parts first."""
    count, longer = size // (length * radix), length * radix
    x_imaginary, out_imaginary = (length // 2 + 1) * count * radix, (longer // 2 + 1) * count
    if 30**5 % radix:
        turns = memory.table("turns", _turns(np.arange(longer) / longer))
        return f"prime_fourier_pass({out.name}, {x.name}, {turns.name}, {length}, {radix}, {count});"
    codelet, loads = Codelet(), list[list[str]]()
    for j in range(radix):
        real, imaginary, cos, sin = (
            f"x[{j * count}]",
            f"x[{j * count + x_imaginary}]",
            f"w[{2 * j - 2}]",
            f"w[{2 * j - 1}]",
        )
        turned = [f"{real} * {cos} - {imaginary} * {sin}", f"{imaginary} * {cos} + {real} * {sin}"]
        loads.append((turned if j else [real, imaginary]) if length > 1 else [real] if j * count < x.size else [])
    stores = []
    for q, (real_part, imaginary_part) in enumerate(codelet.transform(loads)):
        is_mirrored = 2 * q >= radix if length > 1 else 2 * q > radix
        if is_mirrored and length == 1:
            continue
        base, place = ("mirror", (radix - q - 1) * length * count) if is_mirrored else ("y", q * length * count)
        stores.append((f"{base}[{place}]", real_part))
        stores.append((f"{base}[{place + out_imaginary}]", _times(imaginary_part, -1 if is_mirrored else 1)))
    body = codelet.stored(stores)
    if length == 1:
        places = [f"const float *const x = {x.name} + s;", f"float *const y = {out.name} + s;"]
        return text.block(f"for (int s = 0; s < {count}; s++)", [*places, *body])
    turns = memory.table("turns", _turns(np.arange(length // 2 + 1)[:, None] * np.arange(1, radix) / longer))
    places = [
        f"const float *const x = {x.name} + k * {count * radix} + s, *const w = {turns.name} + k * {2 * radix - 2};",
        f"float *const y = {out.name} + k * {count} + s, *const mirror = {out.name} + ({length} - k) * {count} + s;",
    ]
    return text.block(f"for (int k = 0; k <= {length // 2}; k++) for (int s = 0; s < {count}; s++)", [*places, *body])


def _turns(fractions: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(-2j * np.pi * fractions), np.complex64).view(np.float32)


def _transform(out: Buffer, x: Buffer, size: int, memory: Memory) -> list[str]:
    passes, length = [], 1
    for radix in radices(size):
        longer = length * radix
        room = 2 * (longer // 2 + 1) * (size // longer)
        result = out if longer == size else memory.scratch("spectra", "float", room)
        passes.append(_pass(result, x, size, length, radix, memory))
        x, length = result, longer
    return passes


def _rfft(value: Value, out: Buffer, x: Buffer, memory: Memory, hint: str) -> list[str]:
    return _transform(out, x._replace(size=value.args[0].width), value.detail or value.args[0].width, memory)


def _irfft(value: Value, out: Buffer, x: Buffer, memory: Memory, hint: str) -> list[str]:
    """Hartley's transform is its own inverse, and follows from Fourier's."""
    size = value.width
    hartley, spectrum = memory.scratch("hartley", "float", size), memory.scratch("spectrum", "float", size + 2)
    return [
        f"as_hartley({hartley.name}, {x.name}, {size}, 1.0f);",
        *_transform(spectrum, hartley, size, memory),
        f"as_hartley({out.name}, {spectrum.name}, {size}, {text.number(1 / size, True)});",
    ]


PRINTERS: dict[str, Printer] = {"rfft": _rfft, "irfft": _irfft}

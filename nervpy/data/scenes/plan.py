"""Where everything goes in a set of scenes. No audio is needed, so batches can be planned by the scenes' lengths."""

from typing import NamedTuple

import numpy as np

from nervpy.cumat import Matrix
from nervpy.data.scenes.settings import SceneSettings

NOBODY = -1
STAYS = 0.6  # the share of the pauses in a scene with a background that hold just that, unless they are silent


class Takes(NamedTuple):
    """The recordings of a split, in order. An utterance is one take, or several if it was joined from words."""

    counts: Matrix  # for each utterance
    samples: Matrix  # for each take
    before: Matrix  # samples of gap that its utterance leaves before it,
    after: Matrix  # and after it


class Floors(NamedTuple):
    place: Matrix  # in [0, 1): which stretch of which floor
    level: Matrix  # its RMS, as a share of the speech's; 0 for none


class Plan(NamedTuple):
    """Scene k begins with utterance k. A scene is a row of slots, each a pause and then a take; the last has none."""

    followers: Matrix  # for each scene, the utterance that comes after its own, or NOBODY
    backgrounds: Floors  # for each scene
    first_slots: Matrix  # for each scene, and then the number of slots
    takes: Matrix  # for each slot, or NOBODY
    pauses: Matrix  # for each slot, in samples
    is_cut: Matrix  # for each slot: whether its pause has its own floor, in place of all that runs through the scene
    floors: Floors  # for each slot
    samples: Matrix  # for each scene

    def slots(self, scenes: Matrix) -> Matrix:
        return ranges(self.first_slots[scenes], np.diff(self.first_slots)[scenes])


def draw(takes: Takes, settings: SceneSettings, rate: int, may_chain: bool, rng: np.random.Generator) -> Plan:
    count = len(takes.counts)
    chance = settings.chain if may_chain else 0
    followers = np.where(rng.random(count) < chance, rng.integers(count, size=count), NOBODY)
    slot_takes, first_slots = _slots(takes.counts, followers)
    slots = len(slot_takes)

    shortest, longest = np.log(settings.pause_ms)
    lengths = np.exp(rng.uniform(shortest, longest, slots)) * (rate / 1000)
    pauses = np.where(rng.random(slots) < settings.pauses, lengths, 0).astype(np.intp)
    samples, before, after = (np.append(each, 0)[slot_takes] for each in takes[1:])  # NOBODY takes the zero
    pauses += before + np.roll(after, 1)

    has_background = rng.random(count) < settings.background
    is_silent = rng.random(slots) < settings.silence
    stays = np.repeat(has_background, np.diff(first_slots)) & (rng.random(slots) < STAYS) & ~is_silent
    backgrounds = _floors(has_background, settings.background_snr, rng)
    floors = _floors(~stays & ~is_silent, settings.floor_snr, rng)
    totals = np.add.reduceat(pauses + samples, first_slots[:-1])
    return Plan(followers, backgrounds, first_slots, slot_takes, pauses, ~stays, floors, totals)


def ranges(firsts: Matrix, counts: Matrix) -> Matrix:
    """`range(first, first + count)` of each pair, end to end."""
    return np.asarray(np.repeat(firsts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum()))


def _slots(counts: Matrix, followers: Matrix) -> tuple[Matrix, Matrix]:
    firsts = np.cumsum(counts) - counts
    follower_counts = np.where(followers == NOBODY, 0, counts[followers])
    run_firsts = np.stack([firsts, firsts[followers], np.full(len(counts), NOBODY)], 1)
    run_counts = np.stack([counts, follower_counts, np.ones_like(counts)], 1)
    return ranges(run_firsts.ravel(), run_counts.ravel()), np.append(0, np.cumsum(run_counts.sum(1)))


def _floors(is_heard: Matrix, snr: tuple[float, float], rng: np.random.Generator) -> Floors:
    levels = 10 ** (-rng.uniform(*snr, len(is_heard)) / 20)
    return Floors(rng.random(len(is_heard)), np.where(is_heard, levels, 0))

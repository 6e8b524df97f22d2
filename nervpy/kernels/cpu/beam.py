"""Prefix beam search through a lexicon and a grammar. `tasks/words` describes their tables."""

import heapq
import math
from typing import Any

import numpy as np
from numba import types

from nervpy.kernels.cpu.compiler import compile_kernel, helper

NODE, KEY, SPELLING, CONTEXT = range(4)  # the columns of `prefixes`
IN_BLANK, IN_UNIT, BONUS = range(3)  # of `weights`: two acoustic log probabilities, and all that the grammar adds
PARENT, UNIT, WORD, FIRST, LAST, PEAK = range(6)  # of `nodes`
LABEL, TARGET, OUTPUT = range(3)  # of an automaton's arcs
BLANK, NEVER = 0, -math.inf
PRUNING = math.log(1e-6)  # a unit this much less likely than a frame's best is not tried
LEAST_TRIED = 16
KEY_FACTOR = 0x2545F4914F6CDD1D


@helper
def _log_sum(a: float, b: float) -> float:
    return a if b == NEVER else max(a, b) + math.log1p(math.exp(-abs(a - b)))


@helper
def _first_arc(starts: Any, arcs: Any, state: int, label: int) -> int:
    """Of the state's arcs, the first whose label is not below this one."""
    low, high = starts[state], starts[state + 1]
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if arcs[middle, LABEL] < label else (low, middle)
    return int(low)


@helper
def _followed(grammar: Any, context: int, word: int) -> tuple[float, int]:
    """The word's log probability, and the context after it."""
    starts, arcs, scores, shorter, backoffs = grammar
    total = 0.0
    while context >= 0:
        arc = _first_arc(starts, arcs, context, word)
        if arc < starts[context + 1] and arcs[arc, LABEL] == word:
            return total + scores[arc], int(arcs[arc, TARGET])
        total, context = total + backoffs[context], shorter[context]
    return NEVER, 0


@helper
def _new_node(nodes: Any, sizes: Any, parent: int, arc: Any, time: int, peak: float) -> int:
    node = nodes[sizes[1]]
    node[PARENT], node[UNIT], node[WORD] = parent, arc[LABEL], arc[OUTPUT]
    node[FIRST], node[LAST], node[PEAK] = time, time, peak
    sizes[1] += 1
    return int(sizes[1] - 1)


def _follow(grammar: Any, context: int, word: int) -> tuple[float, int]:
    return _followed(grammar, context, word)  # type: ignore[no-any-return]


def _advance(frames: Any, time: int, beam: Any, sizes: Any, lexicon: Any, grammar: Any, settings: Any) -> None:
    """`sizes` counts the prefixes, which are kept best first, and the nodes. Each frame may add two nodes a prefix."""
    prefixes, weights, nodes = beam
    starts, arcs, prospects, words = lexicon
    lm_weight, word_bonus, needs_blanks, unit_cost = settings
    for frame in frames:
        count = sizes[0]
        old, before = prefixes[:count].copy(), weights[:count].copy()
        renewed = old[:, NODE].copy()  # a prefix that is retimed takes a new node, as longer ones lead to the old
        now, places = before.copy(), {old[k, KEY]: k for k in range(count)}
        for k in range(count):
            node, last = old[k, NODE], int(nodes[old[k, NODE], UNIT])
            now[k, IN_BLANK] = _log_sum(before[k, IN_BLANK], before[k, IN_UNIT]) + frame[BLANK]
            now[k, IN_UNIT] = before[k, IN_UNIT] + frame[last]
            if now[k, IN_UNIT] > now[k, IN_BLANK] and nodes[node, LAST] == time - 1:
                nodes[node, LAST], nodes[node, PEAK] = time, max(nodes[node, PEAK], frame[last])

        tried = np.flatnonzero(frame >= frame.max() + PRUNING)
        tried = tried[np.argsort(-frame[tried])[: max(len(prefixes) + 1, LEAST_TRIED)]]
        kept = [(NEVER, 0, 0, 0, 0, 0.0, 0.0)]  # a heap: score, prefix, arc or -1, key, context, acoustics, bonus
        for k in range(count):
            state, last = old[k, SPELLING], int(nodes[old[k, NODE], UNIT])
            either = _log_sum(before[k, IN_BLANK], before[k, IN_UNIT])
            for unit in tried:  # Numba never frees an array that `map` has been given
                heard = frame[unit] + (before[k, IN_BLANK] if unit == last and needs_blanks else either) - unit_cost
                arc = _first_arc(starts, arcs, state, unit) - 1
                while heard > NEVER and (arc := arc + 1) < starts[state + 1] and arcs[arc, LABEL] == unit:
                    word, key = arcs[arc, OUTPUT], (old[k, KEY] ^ old[k, KEY] >> 29) * KEY_FACTOR + arc + 1
                    if key in places:
                        same = places[key]
                        if heard > _log_sum(now[same, IN_BLANK], now[same, IN_UNIT]):  # so this is when it was said
                            renewed[same] = _new_node(nodes, sizes, old[k, NODE], arcs[arc], time, frame[unit])
                        now[same, IN_UNIT] = _log_sum(now[same, IN_UNIT], heard)
                        continue
                    language, context = prospects[arcs[arc, TARGET]] - prospects[state], int(old[k, CONTEXT])
                    if word >= 0:
                        score, context = _followed(grammar, context, words[word])
                        if score == NEVER:
                            continue
                        language += score
                    bonus = before[k, BONUS] + lm_weight * language + (word_bonus if word >= 0 else 0.0)
                    if len(kept) < len(prefixes):
                        heapq.heappush(kept, (heard + bonus, k, arc, key, context, heard, bonus))
                    elif heard + bonus > kept[0][0]:
                        heapq.heapreplace(kept, (heard + bonus, k, arc, key, context, heard, bonus))
        for k in range(count):
            kept.append((_log_sum(now[k, IN_BLANK], now[k, IN_UNIT]) + now[k, BONUS], k, -1, 0, 0, 0.0, 0.0))

        kept.sort(reverse=True)
        sizes[0] = 0
        for score, k, arc, key, context, heard, bonus in kept[: len(prefixes)]:
            if score == NEVER:
                break
            if arc < 0:
                prefixes[sizes[0]], weights[sizes[0]] = old[k], now[k]
                prefixes[sizes[0], NODE] = renewed[k]
            else:
                node = _new_node(nodes, sizes, old[k, NODE], arcs[arc], time, frame[arcs[arc, LABEL]])
                prefixes[sizes[0]] = node, key, np.int64(arcs[arc, TARGET]), context
                weights[sizes[0]] = NEVER, heard, bonus
            sizes[0] += 1
        time += 1


_ROW, _TABLE, _SCORES, _MATRIX = types.int32[::1], types.int32[:, ::1], types.float32[::1], types.float64[:, ::1]
_GRAMMAR = types.Tuple((_ROW, _TABLE, _SCORES, _ROW, _SCORES))
_BEAM, _LEXICON = types.Tuple((types.int64[:, ::1], _MATRIX, _MATRIX)), types.Tuple((_ROW, _TABLE, _SCORES, _ROW))
_SETTINGS = types.Tuple((types.float64, types.float64, types.boolean, types.float64))
follow = compile_kernel(_follow, (_GRAMMAR, types.int64, types.int64))
advance = compile_kernel(_advance, (_MATRIX, types.int64, _BEAM, types.int64[::1], _LEXICON, _GRAMMAR, _SETTINGS))

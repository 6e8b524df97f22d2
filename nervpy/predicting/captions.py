"""Timed words as CTM lines, and as SubRip or WebVTT captions."""

import html
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

type Words = Sequence[Mapping[str, Any]]

CUE_CHARACTERS, CUE_SECONDS, CUE_PAUSE = 42, 6.0, 0.7  # beyond any of these, the next cue begins
# SubRip has no escapes, and players take these for markup.
SUBRIP_MARKUP = str.maketrans({"<": "\u2039", ">": "\u203a", "{": "(", "}": ")"})


def ctm(key: str, words: Words) -> str:
    lines = ((k["start"], k["end"] - k["start"], k["word"], k["confidence"]) for k in words)
    return "".join(f"{key} 1 {start:.2f} {length:.2f} {word} {sure:.2f}\n" for start, length, word, sure in lines)


def srt(words: Words, joint: str) -> str:
    cues = enumerate(_cues(words, joint), 1)
    return "".join(f"{k}\n{times.replace('.', ',')}\n{text.translate(SUBRIP_MARKUP)}\n\n" for k, (times, text) in cues)


def vtt(words: Words, joint: str) -> str:
    cues = _cues(words, joint)
    return "WEBVTT\n\n" + "".join(f"{times}\n{html.escape(text, quote=False)}\n\n" for times, text in cues)


CAPTIONS = {".srt": srt, ".vtt": vtt}


def _cues(words: Words, joint: str) -> Iterator[tuple[str, str]]:
    cue: list[Mapping[str, Any]] = []
    for word, following in zip(words, [*words[1:], None]):
        cue.append(word)
        text = joint.join(each["word"] for each in cue)
        if (
            not following
            or following["start"] - word["end"] > CUE_PAUSE
            or following["end"] - cue[0]["start"] > CUE_SECONDS
            or len(text + joint + following["word"]) > CUE_CHARACTERS
        ):
            yield f"{_clock(cue[0]['start'])} --> {_clock(word['end'])}", text
            cue = []


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"

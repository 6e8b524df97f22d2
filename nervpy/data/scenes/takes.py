"""The recordings that an utterance brings to a scene."""

from typing import NamedTuple

from nervpy.data.join import JoinedRecording
from nervpy.data.recordings import Recording


class Take(NamedTuple):
    audio: Recording
    clean: Recording | None = None
    before: int = 0  # samples of gap, to which a scene may add
    after: int = 0


def takes_of(audio: Recording, clean: Recording | None, rate: int) -> list[Take]:
    """What was joined from words comes apart again, so that a pause can fall between any two."""
    if not (isinstance(audio, JoinedRecording) and audio.parts):
        return [Take(audio, clean)]
    takes = [Take(part, after=ms * rate // 1000) for part, ms in zip(audio.parts, audio.gaps_ms)]
    return [takes[0]._replace(before=audio.lead_ms * rate // 1000), *takes[1:]]

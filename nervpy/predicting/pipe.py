"""Results from audio on a pipe, as it comes."""

from collections.abc import Iterator
from typing import Any, BinaryIO

from nervpy.data.audio.pipes import open_pipe
from nervpy.errors import NervpyError, located
from nervpy.runtime.model import Model

NAME = "standard input"
ENDED = {"keyword", "words"}  # news with one of these is an event, which the last result does not replace


def follow_pipe(model: Model, pipe: BinaryIO, raw_rate: int | None = None) -> Iterator[dict[str, Any]]:
    """Timed results: each `keyword`, each new `label` or `text`, or pieces of `labels`, `audio` or `frames`.

    The last is `final`. Where the model has a result for the whole, it holds that.
    """
    frontend, task = model.frontend, model.task
    if not frontend.audio:
        raise NervpyError(f"only a model of audio can read from {NAME}")
    stream = model.stream()
    stream.require_audio()
    with located(NAME), open_pipe(pipe, raw_rate or frontend.form.sample_rate) as sound:
        if raw_rate not in (None, sound.rate):
            raise NervpyError(f"its header says {sound.rate} Hz, and --rate says {raw_rate}")
        frontend.note_rate(sound.rate, NAME)
        frames, has_result = 0, task.reading().has_result
        for output, audio in stream.follow(sound):
            frames += len(output)
            if stream.is_finished and not frames:
                raise NervpyError("held no audio, or less than one window")
            stamp = {"file": "-", "seconds": round(stream.seconds, 3), "final": False}
            if task.gives_audio:
                piece = {"audio": audio[:, 0] if audio.shape[1] == 1 else audio, "sample_rate": sound.rate}
            elif task.labels_frames:
                piece = {"labels": task.frame_labels(output)}
            elif has_result:
                piece = {}
                yield from (stamp | news for news in stream.news() if not stream.is_finished or news.keys() & ENDED)
            else:
                piece = {"frames": output}
            if stream.is_finished:
                yield stamp | {"final": True} | stream.result() | piece
            elif piece and (len(output) or len(audio)):
                yield stamp | piece

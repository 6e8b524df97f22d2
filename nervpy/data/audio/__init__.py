"""Reading and writing audio. What FFmpeg plays whole is read whole, and a file that is cut off is refused."""

from nervpy.data.audio.conversion import AudioFormat, resample
from nervpy.data.audio.reading import SUFFIXES, Span, read_audio

__all__ = ["SUFFIXES", "AudioFormat", "Span", "read_audio", "resample"]

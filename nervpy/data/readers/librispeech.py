"""LibriSpeech's layout, SUBSET/SPEAKER/CHAPTER/, with a .trans.txt in each chapter. Any level of it will do."""

from pathlib import Path

from nervpy.data.clips import find_files
from nervpy.data.paths import files_like
from nervpy.data.readers import Request, Splits
from nervpy.data.recordings import AudioFile
from nervpy.data.speech_files.tables import read_table
from nervpy.data.splits import stem
from nervpy.data.utterance import Utterance

SUFFIX = ".trans.txt"
LEVELS = 4  # of folders above a chapter's, with the archive's own


def offers(path: Path) -> set[str]:
    return {"audio", "transcript"} if path.is_dir() and _has_chapters(path, LEVELS) else set()


def read(request: Request) -> Splits:
    request.offer(("audio", "transcript"))
    root, utterances = request.path, []
    texts = {key: text for name in find_files(root, (SUFFIX,)) for key, text in read_table(root / name, True).items()}
    files = {stem(name).rpartition("/")[2]: root / name for name in find_files(root)}
    for key in sorted(files.keys() | texts.keys()):
        if key not in files:
            utterances.append(Utterance(key, problem=f"has a transcript, but no audio file in {root}"))
            continue
        subset = files[key].absolute().parent.parent.parent.name
        fields = {"speaker": key.partition("-")[0], "subset": subset, "split": subset.partition("-")[0]}
        problem = f"has no entry in a {SUFFIX} file" if key not in texts and request.wants("transcript") else None
        utterances.append(Utterance(key, fields | {"text": texts.get(key, "")}, AudioFile(files[key]), problem=problem))
    return request.divide(utterances)


def _has_chapters(folder: Path, levels: int) -> bool:
    """It follows only the first subfolder at each level, since every folder that is named gets this look."""
    entries = files_like(folder, "*")
    if any(entry.name.endswith(SUFFIX) for entry in entries):
        return True
    first = next((entry for entry in entries if entry.is_dir()), None)
    return bool(levels and first and _has_chapters(first, levels - 1))

"""python run_onnx.py MODEL.onnx FILE.wav, for a model that was exported with --audio"""

import json
import sys
import wave
from pathlib import Path

import numpy as np
import onnxruntime

model, wav = sys.argv[1:]
notes = json.loads(Path(f"{model}.json").read_text())
with wave.open(wav) as file:
    assert (file.getframerate(), file.getnchannels(), file.getsampwidth()) == (notes["sample_rate"], 1, 2)
    samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / np.float32(32768)
(probabilities,) = onnxruntime.InferenceSession(model).run(None, {"samples": samples[None]})
print(notes["labels"][probabilities[-1, 0].argmax()])

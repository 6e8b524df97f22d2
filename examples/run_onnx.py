"""python run_onnx.py MODEL.onnx FILE.wav"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from features import features

model, wav = sys.argv[1:]
notes = json.loads(Path(f"{model}.json").read_text())
feed = {state["input"]: np.full((1, state["width"]), state["start"], np.float32) for state in notes["state"]}
feed[notes["inputs"][0]] = features(wav, notes)[:, None]
probabilities, *next_state = onnxruntime.InferenceSession(model).run(None, feed)
print(notes["labels"][probabilities[-1, 0].argmax()])

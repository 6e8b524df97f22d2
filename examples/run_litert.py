"""python run_litert.py MODEL.tflite FILE.wav"""

import json
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from features import features

model, wav = sys.argv[1:]
notes = json.loads(Path(f"{model}.json").read_text())
call, (given,), size = Interpreter(model).get_signature_runner(), notes["inputs"], notes["frames_a_call"]
x = features(wav, notes)
if given["type"] != "float32":
    limits = np.iinfo(given["type"])
    x = (np.rint(x / given["scale"]) + given["zero_point"]).clip(limits.min, limits.max)

feed = {state["input"]: np.full((1, state["width"]), state["start"], state["type"]) for state in notes["state"]}
for first in range(0, len(x) + notes["delay"] * size, size):
    block = x[first : first + size]
    feed[given["name"]] = np.pad(block, ((0, size - len(block)), (0, 0))).reshape(1, -1).astype(given["type"])
    if notes["count"]:
        feed[notes["count"]["name"]] = np.int8([[len(block)]])
    results = call(**feed)
    feed |= {state["input"]: results[state["output"]] for state in notes["state"]}
print(notes["labels"][results["output"].argmax()])

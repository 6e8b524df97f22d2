"""python run_litert.py MODEL.tflite FILE.wav"""

import json
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from features import features

model, wav = sys.argv[1:]
notes = json.loads(Path(f"{model}.json").read_text())
x, splice = features(wav, notes), notes.get("splice", {"offsets": [0], "stride": 1})
rows = np.arange(0, len(x), splice["stride"])[:, None] + splice["offsets"]
x = x[rows.clip(0, len(x) - 1)].reshape(len(rows), 1, -1)
x = (np.rint(x / notes["input"]["scale"]) + notes["input"]["zero_point"]).clip(-128, 127).astype(np.int8)

interpreter = Interpreter(model)
index = interpreter.get_input_details()[0]["index"]
interpreter.resize_tensor_input(index, x.shape)
interpreter.allocate_tensors()
interpreter.set_tensor(index, x)
interpreter.invoke()
logits = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
print(notes["labels"][logits[-1, 0].argmax()])

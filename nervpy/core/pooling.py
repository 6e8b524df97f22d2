"""The base of layers that sum up an utterance in one frame."""

import math
from collections.abc import Sequence

from nervpy.core.layer import Layer
from nervpy.core.layout import Layout


class PoolingLayer(Layer):
    has_memory = True
    stride = math.inf

    def output_layouts(self, layouts: Sequence[Layout]) -> Sequence[Layout]:
        return [layouts[0].pooled()]

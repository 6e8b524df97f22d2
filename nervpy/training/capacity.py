"""How much memory training will take: when to save some, and when to refuse before it would run out."""

from nervpy.core import DAGLayer
from nervpy.core.optimizers import RULES
from nervpy.data.dataset import Dataset
from nervpy.devices import memory
from nervpy.errors import NervpyError
from nervpy.parallel import ranks
from nervpy.recipe.schema import RunSettings

LARGE_BATCH = 1 << 30  # bytes


def should_save_memory(dag: DAGLayer, run: RunSettings, data: Dataset) -> bool:
    """It changes the gradients a little, so it goes by the whole batch and never by what happens to be free."""
    size = largest_batch(run, data) * ranks.size() * bytes_a_row(dag)
    return size > LARGE_BATCH and dag.gconf.working_precision == "bfloat16"


def require_room(dag: DAGLayer, run: RunSettings, data: Dataset, saves_memory: bool) -> None:
    """The estimate leaves out what is small, so that it refuses nothing that would have fitted."""
    weights = sum(param.trans.nbytes for param in dag.get_params() if not param.frozen)
    copies = 2 + len(RULES[run.optimizer][1])  # the gradient, the best epoch's weights, and the optimiser's state
    rows = largest_batch(run, data)
    free = memory.available(dag.device)
    free //= ranks.local_size() if dag.device.name == "cpu" else 1
    for_row = bytes_a_row(dag, saves_memory)
    for_weights, for_batch = copies * weights, rows * for_row
    if for_weights + for_batch <= free:
        return
    needs = f"{memory.in_words(for_weights)} for gradients and the optimiser"
    needs += f" and {memory.in_words(for_batch)} for a batch of {rows:,} frames"
    if (fitting := (free - for_weights) // (2 * for_row)) <= 0:
        advice = "make the layers narrower or fewer"
    elif fitting >= data.frames.max() or run.chunk_steps or run.buffer_size:
        advice = f"set gconf.batch_frames = {fitting}"
    else:
        advice = f"cut the utterances with gconf.chunk_steps, and keep a batch under {fitting:,} frames"
    raise NervpyError(f"training needs about {needs}, but {memory.in_words(free)} is free; {advice}")


def bytes_a_row(dag: DAGLayer, saves_memory: bool = False) -> int:
    """For each input frame: every port's values and gradients, and what the layers keep."""
    widths = []
    for layer, sources, _, _ in dag.nodes:
        stride = 1 if layer.stride == float("inf") else layer.stride
        kept = layer.traits.kept_width / (2 if saves_memory and layer.traits.time_loops else 1)
        width = sum(layer.dim_in) + (sum(layer.dim_out) + kept) / stride
        widths.append(width / dag.strides[sources[0]])
    return round(4 * (sum(dag.dim_in) + sum(widths)))


def largest_batch(run: RunSettings, data: Dataset) -> int:
    """This rank's rows, padding included."""
    longest = int(data.frames.max())
    steps = 1 if run.buffer_size else longest
    if run.chunk_steps:
        steps = min(longest, run.chunk_steps + sum(run.chunk_context or ()))
    streams = min(run.streams(), int(data.frames.sum()) // steps if run.buffer_size or run.chunk_context else len(data))
    if run.batch_frames:
        streams = min(streams, run.batch_frames // steps)
    return steps * -(-max(1, streams) // ranks.size())

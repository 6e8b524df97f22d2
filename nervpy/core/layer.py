"""The base of all layers: Nerv's five methods, and what a layer declares about itself."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from nervpy.core import randomness
from nervpy.core.gconf import GConf
from nervpy.core.layout import Layout
from nervpy.core.options import checked_options
from nervpy.core.param import LINEAR, MATRIX, Param
from nervpy.core.param_repo import ParamRepo
from nervpy.core.traits import Traits
from nervpy.cumat import Matrix, Value, Workspace, to_host
from nervpy.devices import memory
from nervpy.errors import NervpyError, located, unknown
from nervpy.program.description import Description
from nervpy.program.program import Program, input_value
from nervpy.program.timing import timings
from nervpy.program.values import spread

METHODS_OF_A_STEP = ("propagate", "back_propagate", "update", "extras", "constants")
CHECKED_FROM = 1 << 24  # bytes of a parameter
type Matrices = Sequence[Matrix]
type Examples = Sequence[tuple[Sequence[int], Mapping[str, Any]]]
type Start = ArrayLike | Callable[[np.random.Generator], ArrayLike]


class Layer:
    """Owns buffers and state, never weights: those are in `param_repo`, under ids such as `affine0_ltp`.

    `params` maps a parameter's short name to another id, and `shares` names a layer whose ids to use throughout.
    The other keywords are the options of `setup`.
    """

    type_name: ClassVar[str] = ""  # given by `register_layer`
    inputs: ClassVar[int | None] = 1  # None takes any number
    # For `check_layer`: the input widths and options to test with.
    examples: Examples = (([5], {}),)

    constant_inputs: Sequence[int] = ()  # ports that get no gradient, such as targets
    gives_probabilities = False  # decoders put a softmax on any other output
    whole_batch = False  # whether streams affect each other in training, so that the batch cannot be shared out
    # These follow from `describe`, unless the layer sets `has_memory` itself.
    has_memory = False  # whether a frame's output depends on other frames
    carries_state = False  # whether that memory can go on from one batch to the next
    look_ahead: float = 0  # input frames; infinite if it needs the whole utterance
    look_back: int | None = None  # input frames, if its memory is a bounded window; it can then stream
    stride: float = 1  # input frames for each output frame; infinite if it gives one for the utterance
    # A subclass with passes of its own inherits neither of these.
    replayable = True  # whether a step that a GPU has recorded stays right; see docs/reference/hardware.md
    traits = Traits()

    _derive_passes: ClassVar[Callable[["Layer", Program], "Layer"]]  # they are a graph, so the package sets this
    _passes: "Layer | None" = None

    def __init__(
        self,
        id: str,
        gconf: GConf,
        param_repo: ParamRepo,
        dim_in: Sequence[int],
        *,
        params: Mapping[str, str] | None = None,
        shares: str | None = None,
        **options: Any,
    ) -> None:
        self.id, self.gconf, self.param_repo, self.device = id, gconf, param_repo, gconf.device
        self.dim_in, self.dim_out = list(dim_in), list(dim_in[:1])
        self.training = True
        self.needs_error = [True] * len(dim_in)  # a layer may leave the other `next_bp_err` unwritten
        self.layouts: Sequence[Layout] = ()
        self.work = Workspace(self.device)
        self._param_ids, self._prefix = dict(params or {}), shares or id
        self._params: dict[str, Param] = {}
        self.replayable = self.replayable and self._speaks_for("replayable", METHODS_OF_A_STEP)
        with located(id and f"layer {id}"):
            if not dim_in or self.inputs not in (None, len(dim_in)):
                raise NervpyError(f"takes {self.inputs or 'one or more'} input(s), but is given {len(dim_in)}")
            self.setup(**checked_options(type(self), options))
            if strangers := sorted(self._param_ids.keys() - self._params.keys()):
                raise unknown("parameter", strangers[0], self._params)
            self._complete_declarations()

    def _speaks_for(self, name: str, methods: Sequence[str]) -> bool:
        """Whether the class that declares `name` is that of the methods, or one derived from it."""
        return name in vars(next(base for base in type(self).__mro__ if {name, *methods} & vars(base).keys()))

    def _complete_declarations(self) -> None:
        has_description = type(self).describe is not Layer.describe
        has_passes = type(self).propagate is not Layer.propagate
        if has_description and not (self.has_memory and has_passes):
            self._learn_from_description(has_passes)
        traits = self.traits
        are_own = self._speaks_for("traits", METHODS_OF_A_STEP)
        self.traits = traits._replace(
            is_described=has_description and self._speaks_for("describe", ("propagate", "extras")),
            only_kernels=traits.only_kernels and self.replayable and are_own,
            is_taped=(traits.is_taped or traits.only_kernels) and are_own,
            multiply_adds=self.get_params().size if traits.multiply_adds < 0 else traits.multiply_adds,
        )

    def _learn_from_description(self, has_passes: bool) -> None:
        program = program_of(self)
        found = timings(program)
        self.dim_out = [value.width for value in program.outputs]
        _, self.look_ahead, self.stride = map(max, zip(*map(found.__getitem__, program.outputs)))
        windows = [value.detail for value in program.values if value.op == "window"]
        self.has_memory = bool(windows or program.updates) or math.isinf(self.stride) or math.isinf(self.look_ahead)
        if len(windows) == 1 and not program.updates:
            self.look_back = windows[0].back
        if not has_passes:
            self._passes = passes = Layer._derive_passes(self, program)
            self.carries_state, self.constant_inputs = passes.carries_state, passes.constant_inputs
            self.traits = passes.traits
        lookups = [value for value in program.values if value.op == "lookup" and value.args[0] in program.inputs]
        products = [value.detail.weights for value in program.values if value.op in ("affine", "filter")]
        counts = {program.inputs.index(value.args[0]): len(value.detail.values) for value in lookups}
        self.traits = self.traits._replace(class_counts=counts)
        if lookups or products:
            self.traits = self.traits._replace(multiply_adds=sum(weights.values.size for weights in products))

    def setup(self, *args: Any, **options: Any) -> None:
        """Take the options, set `dim_out` if it is not the first input's width, and get the parameters."""

    @classmethod
    def count_outputs(cls, options: Mapping[str, Any]) -> int:
        """A recipe is wired before any layer is made, so a layer with several outputs says so here."""
        return 1

    def init(self, batch_size: int) -> None:
        """Make buffers for up to `batch_size` rows. It may be called again."""

    def propagate(self, input: Matrices, output: Matrices) -> None:
        """Overwrite each output."""
        if not self._passes:
            raise NotImplementedError(f"{type(self).__name__} has neither propagate nor describe")
        self._passes.layouts = self.layouts
        self._passes.propagate(input, output)

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        """From the gradients at the outputs, `bp_err`, overwrite those at the inputs, `next_bp_err`."""
        if not self._passes:
            raise NotImplementedError(f"{type(self).__name__} has no back_propagate")
        self._passes.needs_error = self.needs_error
        self._passes.back_propagate(bp_err, next_bp_err, input, output)

    def update(self, bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        """Hand each parameter its gradient, summed over the rows, with `param.update`."""
        if self._passes:
            self._passes.update(bp_err, input, output)

    def get_params(self) -> ParamRepo:
        return ParamRepo(self._params.values())

    def named_params(self) -> Mapping[str, Param]:
        """By their short names."""
        return self._params

    def get_dim(self) -> tuple[list[int], list[int]]:
        return self.dim_in, self.dim_out

    def param(self, name: str, shape: tuple[int, int], start: Start = 0.0, kind: str = MATRIX) -> Param:
        """This layer's parameter `name`. If the repo lacks it, it is made from `start`: values or a random draw."""
        id = self._param_ids.get(name, f"{self._prefix}_{name}")
        if id not in self.param_repo:
            self._require_room(id, shape)
            values = start(randomness.generator(self.gconf.seed, id)) if callable(start) else start
            trans = self.device.zeros(*shape)
            trans[...] = self.device.from_host(values)
            self.param_repo.add(Param(id, trans, kind))
        param = self._params[name] = self.param_repo[id]
        if param.trans.shape != shape:
            found = " x ".join(map(str, param.trans.shape))
            raise NervpyError(f"needs {id} to be {shape[0]} x {shape[1]}, but it is {found}")
        if not self.device.holds(param.trans) or not getattr(param.trans.flags, "writeable", True):
            param.trans = self.device.from_host(to_host(param.trans).copy())
        param.gconf = self.gconf
        return param

    def _require_room(self, id: str, shape: tuple[int, int]) -> None:
        size = 4 * shape[0] * shape[1]
        if size > CHECKED_FROM and 3 * size > (free := memory.available(self.device)):  # drawing it takes copies
            needs = f"{shape[0]:,} x {shape[1]:,} values, which is {memory.in_words(size)} before any gradient"
            raise NervpyError(
                f"{id} would have {needs}, and {memory.in_words(free)} is free; make the layers narrower or fewer"
            )

    def weights(
        self, name: str, shape: tuple[int, int], init: randomness.Initializer = "uniform", scale: float | None = None
    ) -> Param:
        """A linear transform, inputs x outputs. Weight decay applies to these alone."""
        return self.param(name, shape, lambda rng: randomness.initial_weights(rng, shape, init, scale), LINEAR)

    def set_training(self, training: bool) -> None:
        """Outside training there is no dropout, and nothing is kept for `back_propagate`."""
        self.training = training
        if self._passes:
            self._passes.set_training(training)

    def set_layout(self, *layouts: Layout) -> Sequence[Layout]:
        """Say how the coming inputs form sequences, one layout for all ports or one each. Returns the outputs'."""
        self.layouts = layouts * len(self.dim_in) if len(layouts) == 1 else layouts
        needs_whole = self.has_memory and not self.carries_state and not self.gconf.carry_state
        if needs_whole and self.layouts[0].resets is not None:
            raise NervpyError(f"layer {self.id} needs whole sequences; it cannot go on from the previous batch")
        return self.output_layouts(self.layouts)

    def output_layouts(self, layouts: Sequence[Layout]) -> Sequence[Layout]:
        """By default they follow from `stride`."""
        for other in layouts[1:]:
            if not other.matches(layouts[0]):
                counts = f"{layouts[0].frames} and {other.frames}"
                raise NervpyError(f"layer {self.id} needs inputs of equal lengths, but is given {counts} frames")
        if math.isinf(self.stride):
            return [layouts[0].pooled()] * len(self.dim_out)
        return [layouts[0] if self.stride == 1 else layouts[0].subsampled(int(self.stride))] * len(self.dim_out)

    def layout_of(self, input: Matrices, port: int = 0) -> Layout:
        """An input's layout. Until `set_layout` is called, rows are unrelated frames, as in Nerv."""
        if not self.layouts:
            return Layout.of_frames(len(input[port]))
        if self.layouts[port].rows != len(input[port]):
            raise ValueError(f"layer {self.id} has a layout of {self.layouts[port].rows} rows, not {len(input[port])}")
        return self.layouts[port]

    def describe(self, d: Description, /, *inputs: Any, **_: Any) -> Value | tuple[Value, ...]:
        """An output frame outside training, from a frame of each input: one for all the outputs, or one for each.

        Streams, int8 and exports come from this, and so do both passes of a layer that has no `propagate`.
        """
        raise NotImplementedError

    def carried_state(self) -> Mapping[str, Matrix]:
        """With `carries_state`: what goes on to the next batch, a row for each stream, so that a run can be resumed."""
        return self._passes.carried_state() if self._passes else {}

    def carry_on_from(self, state: Mapping[str, Matrix]) -> None:
        """The reverse of `carried_state`."""
        if self._passes:
            self._passes.carry_on_from(state)

    def raise_deferred(self) -> None:
        """Raise any error that a replayed step could only note. It is called before results are reported or saved."""
        if self._passes:
            self._passes.raise_deferred()

    def _leaves(self) -> Iterator["Layer"]:
        yield self


def program_of(layer: Layer) -> Program:
    """What `describe` says. If the layer pools and that gives the result so far, the program takes the last."""
    d = Description(layer.named_params().values())
    inputs = [input_value(f"x{k + 1}", width) for k, width in enumerate(layer.dim_in)]
    given = layer.describe(d, *inputs)
    results = given if isinstance(given, tuple) else (given,) * len(layer.dim_out)
    outputs = [d.timed_by(inputs[0], spread(value, value.width or layer.dim_out[0])) for value in results]
    if math.isinf(layer.stride):
        found = timings(d.program(inputs, outputs))
        outputs = [value if math.isinf(found[value].stride) else d.last(value) for value in outputs]
    return d.program(inputs, outputs)


def require_equal_widths(layer: Layer) -> None:
    if len(set(layer.dim_in)) > 1:
        raise NervpyError(f"needs inputs of one width, but is given widths {layer.dim_in}")

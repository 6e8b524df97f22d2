"""The base of all layers: Nerv's five methods, and what a layer declares about itself."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from nervpy.core import randomness
from nervpy.core.description import Description
from nervpy.core.gconf import GConf
from nervpy.core.layout import Layout
from nervpy.core.operations import Operation
from nervpy.core.options import checked_options
from nervpy.core.param import LINEAR, MATRIX, Param
from nervpy.core.param_repo import ParamRepo
from nervpy.cumat import Matrix, Value, Workspace, colsum, to_host
from nervpy.devices import memory
from nervpy.errors import NervpyError, located, unknown

METHODS_OF_A_STEP = ("propagate", "back_propagate", "update", "extras", "constants")
CHECKED_FROM = 1 << 24  # bytes of a parameter
Matrices = Sequence[Matrix]
Examples = Sequence[tuple[Sequence[int], Mapping[str, Any]]]
Start = ArrayLike | Callable[[np.random.Generator], ArrayLike]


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
    has_memory = False  # whether a frame's output depends on other frames
    carries_state = False  # whether that memory can go on from one batch to the next
    look_ahead: float = 0  # input frames; infinite if it needs the whole utterance
    look_back: int | None = None  # input frames, if its memory is a bounded window; it can then stream
    stride: float = 1  # input frames for each output frame; infinite if it gives one for the utterance
    keeps_values = False  # whether each output is an input or zero outside training, so that int8 stays int8
    is_identity = False  # outside training
    is_linear = False  # whether `quantize` may fold a following scale and shift into it
    gives_probabilities = False  # decoders put a softmax on any other output
    kernel = "plain"  # "fused" where the work is in traced formulas and products; `nervpy show` prints it
    plain_reason = ""  # why a layer that has a kernel cannot train on it; the trainer reports this
    whole_batch = False  # whether streams affect each other in training, so that the batch cannot be shared out
    # For a GPU. See docs/gpu.md.
    replayable: bool | None = None  # whether a recorded step stays right; by default, only for nervpy's own methods
    only_kernels = False  # whether both passes use nothing but nervpy's kernels, so that they can overlap others'
    time_loops = 0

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
        with located(id and f"layer {id}"):
            if not dim_in or self.inputs not in (None, len(dim_in)):
                raise NervpyError(f"takes {self.inputs or 'one or more'} input(s), but is given {len(dim_in)}")
            self.setup(**checked_options(type(self), options))
            for name in self._param_ids.keys() - self._params.keys():
                raise unknown("parameter", name, self._params)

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
        raise NotImplementedError(f"{type(self).__name__} has no propagate")

    def back_propagate(self, bp_err: Matrices, next_bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        """From the gradients at the outputs, `bp_err`, overwrite those at the inputs, `next_bp_err`."""
        raise NotImplementedError(f"{type(self).__name__} has no back_propagate")

    def update(self, bp_err: Matrices, input: Matrices, output: Matrices) -> None:
        """Hand each parameter its gradient, summed over the rows, with `param.update`."""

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

    def require_equal_widths(self) -> None:
        if len(set(self.dim_in)) > 1:
            raise NervpyError(f"needs inputs of one width, but is given widths {self.dim_in}")

    def column_sums(self, matrix: Matrix) -> Matrix:
        """The gradient of a bias, in a buffer that the next call overwrites."""
        sums = self.work.matrix("column sums", 1, matrix.shape[1])
        colsum(sums, matrix)
        return sums

    def random_key(self, name: str = "") -> Matrix | float:
        """A key for `cumat.uniform` that belongs to this seed, step and layer."""
        return self.device.number(lambda: randomness.kernel_key(self.gconf.seed, self.gconf.step, self.id, name))

    def set_training(self, training: bool) -> None:
        """Outside training there is no dropout, and nothing is kept for `back_propagate`."""
        self.training = training

    def set_layout(self, *layouts: Layout) -> Sequence[Layout]:
        """Say how the coming inputs form sequences, one layout for all ports or one each. Returns the outputs'."""
        self.layouts = layouts * len(self.dim_in) if len(layouts) == 1 else layouts
        if self.has_memory and not self.carries_state and self.layouts[0].resets is not None:
            raise NervpyError(f"layer {self.id} needs whole sequences; it cannot go on from the previous batch")
        return self.output_layouts(self.layouts)

    def output_layouts(self, layouts: Sequence[Layout]) -> Sequence[Layout]:
        """A layer that changes the frame rate overrides this."""
        for other in layouts[1:]:
            if not other.matches(layouts[0]):
                counts = f"{layouts[0].frames} and {other.frames}"
                raise NervpyError(f"layer {self.id} needs inputs of equal lengths, but is given {counts} frames")
        return [layouts[0]] * len(self.dim_out)

    def layout_of(self, input: Matrices, port: int = 0) -> Layout:
        """An input's layout. Until `set_layout` is called, rows are unrelated frames, as in Nerv."""
        if not self.layouts:
            return Layout.of_frames(len(input[port]))
        if self.layouts[port].rows != len(input[port]):
            raise ValueError(f"layer {self.id} has a layout of {self.layouts[port].rows} rows, not {len(input[port])}")
        return self.layouts[port]

    def describe(self, d: Description, /, *inputs: Any, **_: Any) -> Value:
        """Optional: an output frame outside training, from a frame of each input. It goes to every output."""
        raise NotImplementedError

    @property
    def is_described(self) -> bool:
        return self.declares("describe")

    @cached_property
    def is_replayable(self) -> bool:
        return self._has_only_built_in_methods if self.replayable is None else self.replayable

    @cached_property
    def cuda_stream(self) -> Hashable | None:
        """Its key for `cuda_streams.on`, if it can have one."""
        return self if self.only_kernels and self._has_only_built_in_methods else None

    @property
    def _has_only_built_in_methods(self) -> bool:
        methods = (getattr(type(self), name, Layer.init) for name in METHODS_OF_A_STEP)
        return all(getattr(method, "__module__", "").startswith("nervpy.") for method in methods)

    def declares(self, method: str) -> bool:
        """A subclass that has a `propagate` of its own does not inherit what its base says about itself."""
        owner = next(base for base in type(self).__mro__ if {method, "propagate"} & vars(base).keys())
        return owner is not Layer and method in vars(owner)

    def operation(self) -> Operation | None:
        """Optional: what the layer is outside training, for streams and exporters, if `describe` cannot say it."""
        return None

    def carried_state(self) -> Mapping[str, Matrix]:
        """With `carries_state`: what goes on to the next batch, a row for each stream, so that a run can be resumed."""
        return {}

    def carry_on_from(self, state: Mapping[str, Matrix]) -> None:
        """The reverse of `carried_state`."""

    def raise_deferred(self) -> None:
        """Raise any error that a replayed step could only note. It is called before results are reported or saved."""

    def kept_width(self) -> int:
        """Values that training holds for each output frame, beside those at the ports, for estimates of memory."""
        return 0

    def scale_and_shift(self) -> tuple[Matrix, Matrix] | None:
        """The two rows, if all that the layer does outside training is x * scale + shift."""
        return None

    def class_counts(self) -> dict[int, int]:
        """For each input that holds class numbers, how many classes the layer has."""
        return {}

    def example_layouts(self, layout: Layout) -> Sequence[Layout]:
        """For `check_layer`: a valid layout for each input, given the first's."""
        return [layout] * len(self.dim_in)

    def example_input(self, port: int, layout: Layout, rng: np.random.Generator) -> Matrix:
        """Valid random values for `check_layer`, on the host."""
        shape, classes = (layout.rows, self.dim_in[port]), self.class_counts().get(port)
        return rng.integers(classes, size=shape) if classes else rng.standard_normal(shape)

    def multiply_adds(self) -> int:
        """The cost of an output frame."""
        return self.get_params().size

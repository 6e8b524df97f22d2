"""What all tasks share, and their registry."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from nervpy.core import DAGLayer, Description
from nervpy.core.graph import Graph
from nervpy.cumat import Matrix, Value, concat, row_softmax
from nervpy.data.dataset import Dataset
from nervpy.data.frontend import Frontend
from nervpy.data.inputs import Input
from nervpy.data.inputs.symbols import SymbolInput
from nervpy.errors import NervpyError, unknown
from nervpy.recipe.recipe import Recipe
from nervpy.tasks.answers import Answer
from nervpy.tasks.reading.mistakes import Mistake
from nervpy.tasks.reading.readings import Reading

type Outputs = Iterable[tuple[int, Matrix]]  # an utterance's index in its data set, and the decode graph's frames
SCORES = ("posteriors", "log-posteriors", "log-likelihoods")


class TaskModel(Protocol):
    """What a task may use of its Model."""

    recipe: Recipe
    inputs: Mapping[str, Input]
    graphs: Mapping[str, Graph]
    target: str | None  # the input that the first criterion is trained towards
    frontend: Frontend

    @property
    def labels(self) -> Sequence[str]: ...

    @property
    def decoder(self) -> DAGLayer: ...

    def stream(self) -> Any: ...

    def network(self, graph: str) -> Any: ...


class Found(Protocol):
    """What `new` has found in a corpus."""

    @property
    def sources(self) -> set[str]: ...

    @property
    def utterances(self) -> Sequence[Any]: ...

    @property
    def classes(self) -> int | None: ...

    @property
    def units(self) -> str | None: ...

    @property
    def lexicon(self) -> str | None:
        """The corpus's pronouncing dictionary, as TOML, if the units are its phones."""

    @property
    def seconds(self) -> float | None:
        """Of a typical recording, if the model is to take audio."""

    @property
    def sample_rate(self) -> int | None: ...


RECURRENT_BLOCK = """\
# The clip bounds the cells however long a pause is. lstm(n, direction='both') cannot stream.
"block(n)" = "lstm(n, layer_norm=true, cell_clip=4) >> dropout(0.1)\""""


class Effort(NamedTuple):
    """How a drafted model is trained."""

    optimizer: str = "adamw"  # a preset
    lrate: float = 0.005
    wcost: float = 0.1
    batch_size: int = 32
    utterances: int = 96_000  # to learn from, over all epochs
    most_epochs: int = 40


class Draft(NamedTuple):
    """A task's own parts of the recipe that `new` writes."""

    purpose: str
    target: str  # the input's name,
    input: str  # and its line
    main: str
    criterion: str
    feature_options: str = ""
    definitions: str = RECURRENT_BLOCK  # lines of [layers] that `main` uses
    hidden: int = 128
    bins: int = 28  # of the filterbank
    effort: Effort = Effort()
    # Further lines, each with its line end.
    variables: str = ""
    training: str = ""  # of [gconf]
    augment: str = ""  # for audio
    decoding: str = ""  # of [model]


class Task:
    """Frames that stand for themselves, as in regression. A subclass overrides whatever differs."""

    name: ClassVar[str] = ""  # given by `register_task`
    # For `new`: a bundled recipe to fit to the corpus, or else the sources that `draft` can take as the target.
    template: ClassVar[str | None] = None
    long_template: ClassVar[str | None] = None  # one of long scenes, which comes first where the folders suit it
    target_sources: ClassVar[Sequence[str]] = ()
    gives_audio = False  # then `describe_audio` makes it, and `interpret` gives it
    generates_text = False
    labels_frames = False
    times_words = False  # then `interpret` does better with the samples
    threshold: float | None = None  # that its probabilities are held against
    ranked_by: ClassVar[Sequence[str]] = ("loss",)  # runs are compared by the first of these scores that they have

    def __init__(self, model: TaskModel) -> None:
        self.model = model

    @classmethod
    def needs(cls, model: TaskModel) -> str | None:
        """What the task needs, if the model lacks it."""
        return None

    @classmethod
    def is_implied(cls, model: TaskModel) -> bool:
        """For a recipe that names no task."""
        return not cls.needs(model)

    @classmethod
    def draft(cls, found: Found) -> Draft:
        raise NotImplementedError

    def interpret(self, output: Matrix, samples: Matrix | None) -> dict[str, Any]:
        reading = self.reading()
        if samples is not None:
            reading.hear(samples)
        reading.push(output)
        return reading.result() or {"frames": output}

    def describe_audio(self, d: Description, output: Value, samples: Value) -> Value:
        raise NotImplementedError

    def describe_answers(self, d: Description, output: Value) -> Sequence[Answer]:
        """What an export to C makes of the frames, as the task's `reading` does in Python."""
        return ()

    def plotted_curves(self, output: Matrix) -> Mapping[str, Matrix]:
        """Probabilities over time, by name. With none, the frames are drawn as they are."""
        return dict(zip(self.model.labels, output.T)) if len(self.model.labels) == output.shape[1] else {}

    def notes(self) -> dict[str, Any]:
        """The settings that a program needs to read an export's outputs."""
        return {}

    def reading(self) -> Reading:
        return Reading()

    def frame_labels(self, output: Matrix) -> list[str]:
        """Empty, unless the task `labels_frames`."""
        return []

    def scorer(self, kind: str) -> Callable[[Matrix], Matrix]:
        """From output frames to what `predict` writes."""
        if kind not in SCORES:
            raise unknown("kind of scores", kind, SCORES)
        if kind != "posteriors":
            raise NervpyError(f"this model's outputs are not classes, so it has no {kind}")
        return lambda output: output

    def score(self, data: Dataset, outputs: Outputs, in_detail: bool) -> dict[str, Any]:
        """Figures beyond the criteria's. `outputs` is lazy, so a task that does not read it costs nothing.

        In detail they may have `mistakes`, which is best lazy too, as only `eval --errors` reads it.
        """
        return {"mistakes": self._far_from_target(data, outputs)} if in_detail else {}

    def _far_from_target(self, data: Dataset, outputs: Outputs) -> Iterator[Mistake]:
        """Each utterance, with the root mean square of its target and of the output's difference from that."""
        name = self.model.target or ""
        for index, output in outputs:
            wanted = data.batch([index]).inputs[name].unpad()[0] if name in data.inputs else np.zeros(0)
            if wanted.shape[1:] != output.shape[1:] or len(wanted) not in (1, len(output)):
                raise NervpyError(f"the task {self.name} cannot list mistakes, as its output is not like its target")
            size, error = (float(np.sqrt(np.mean(np.square(each)))) for each in (wanted, output - wanted))
            yield Mistake(data.utterances[index], size, error, (error,), errors=None)

    def score_files(self, path: Path) -> dict[str, Any] | None:
        """For a task with a form of test data of its own: the scores, if `path` is in that form."""
        return None

    def prepare_epoch(self, data: Dataset, epoch: int) -> None:
        """Before each epoch of training, for a task that learns from the model what to train on."""

    def tune(self, scores: Mapping[str, Any]) -> dict[str, Any]:
        """Keys of the recipe that training should choose, given the detailed scores on the validation set."""
        return {}


class SymbolTask(Task):
    """Its outputs are the classes of its target."""

    target_kind: ClassVar[type[SymbolInput]] = SymbolInput
    target_name: ClassVar[str] = "classes"

    def __init__(self, model: TaskModel) -> None:
        super().__init__(model)
        self.target: Any = model.inputs[model.target or ""]
        self.gives_probabilities = model.decoder.gives_probabilities

    @classmethod
    def needs(cls, model: TaskModel) -> str | None:
        target = model.inputs.get(model.target or "")
        fits = isinstance(target, cls.target_kind) and max(model.decoder.dim_out[0], 2) == len(target.classes)
        return None if fits else f"{cls.target_name} as the first criterion's target, and an output for each class"

    def plotted_curves(self, output: Matrix) -> Mapping[str, Matrix]:
        return super().plotted_curves(self.probabilities(output))

    def probabilities(self, output: Matrix) -> Matrix:
        """Frames x classes. A single column is taken for the second of two classes."""
        if output.shape[1] == 1:
            output = np.hstack([1 - output if self.gives_probabilities else 0 * output, output])
        if self.gives_probabilities:
            return output
        weights: Matrix = np.exp(output - output.max(1, keepdims=True))
        return np.asarray(weights / weights.sum(1, keepdims=True))

    def described_probabilities(self, output: Value) -> Value:
        if output.width == 1:
            output = concat(1 - output if self.gives_probabilities else 0 * output, output)
        return output if self.gives_probabilities else row_softmax(output)

    def scorer(self, kind: str) -> Callable[[Matrix], Matrix]:
        """A log-likelihood is the log posterior less the log prior. An unseen class keeps its log posterior."""
        if kind not in SCORES[1:]:
            return self.probabilities if kind == "posteriors" else super().scorer(kind)
        counts = np.array(self.target.counts, np.float64)
        if kind == "log-likelihoods" and not counts.any():
            raise NervpyError("the model has no class counts to take priors from; import it with its corpus at hand")
        priors = np.where(counts > 0, counts / counts.sum(), 1) if kind == "log-likelihoods" else np.ones(1)
        log_priors = np.log(priors).astype(np.float32)
        least = np.finfo(np.float32).tiny
        return lambda output: np.log(np.maximum(self.probabilities(output), least)) - log_priors


REGISTERED: dict[str, type[Task]] = {}


def register_task[TaskClass: type[Task]](name: str) -> Callable[[TaskClass], TaskClass]:
    """Decorates a task class, so that a recipe can name it: `task = "NAME"` in [model]."""

    def register(task: TaskClass) -> TaskClass:
        if (taken := REGISTERED.get(name, task)).__qualname__ != task.__qualname__:
            raise NervpyError(f"the task {name!r} is already {taken.__module__}.{taken.__qualname__}")
        task.name, REGISTERED[name] = name, task
        return task

    return register


register_task("frames")(Task)

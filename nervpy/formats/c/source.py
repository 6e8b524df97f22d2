"""The two files of an export."""

from collections.abc import Sequence
from typing import NamedTuple

from nervpy.formats.c import products, support, text
from nervpy.formats.c.dataflow import Dataflow
from nervpy.formats.c.memory import Memory
from nervpy.formats.c.passes import prepared
from nervpy.program.program import Program
from nervpy.program.timing import timings
from nervpy.tasks.answers import Answer

PARAMETERS = {"state": "$_state *state", "in": "const $_input *in"}
PREAMBLE = """#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

#if INT_MAX < 2147483647
#error "This model needs an int of 32 bits."
#endif
#ifdef __clang__ /* the core decides which of the small functions are used */
#pragma clang diagnostic ignored "-Wunused-function"
#endif"""


class Facts(NamedTuple):
    """What the header tells of a model, beside its program."""

    sample_rate: int = 0
    labels: Sequence[str] = ()
    answers: Sequence[Answer] = ()  # their values are the program's outputs after the first


class Printed:
    """`$` stands for the export's name in all its code. No text of the user's has one."""

    def __init__(self, program: Program, facts: Facts) -> None:
        self.facts, self.memory = facts, Memory()
        self.program = prepared(program)
        settings = {each.state.detail: each.name for answer in facts.answers for each in answer.settings}
        self._flow = flow = Dataflow(self.program, self.memory, settings)
        self.hop, self.takes_samples = flow.hop, flow.takes_samples
        output, *values = self.program.outputs
        self.outputs = self.hop if output.op == "samples" else output.width
        self._answers = []
        for answer, value in zip(facts.answers, values, strict=True):
            field, (buffer, clock) = self.memory.field(answer.name, "float", 1, answer.start), flow.sources[value]
            otherwise = f"\nelse {field.name}[0] = {text.number(answer.start, True)};" if answer.is_event else ""
            flow.lines.append(f"if ({clock.name}.is_due) {field.name}[0] = {buffer.name}[0];{otherwise}")
            self._answers.append((answer, f"{field.name}[0]"))
        buffer, clock = flow.sources[output]
        self._is_over = self.memory.counter("is over")
        flow.lines += [
            f"if ({clock.name}.is_due) memcpy(out, {buffer.name}, $_OUTPUTS * sizeof(float));",
            f"{self._is_over} = {clock.name}.is_over;",
            f"return {clock.name}.is_due;",
        ]
        self.period = clock.period
        self.memory.allocate(flow.operations())

    @property
    def multiply_adds(self) -> float:
        """For each step. A result of pooling is made anew at each frame."""
        found = timings(self.program)
        strides = {value: min(found[value].stride, self.period) for value in found}
        return sum(products.multiply_adds(value) / stride for value, stride in strides.items())

    @property
    def operation_lines(self) -> list[str]:
        return self._flow.operations()

    def files(self, name: str, header_file: str, self_test: str = "") -> tuple[str, str]:
        """The source and the header."""
        code = "\n\n".join([*self._functions(), *self._calls()])
        parts = [
            "/* Printed by nervpy. The header says how to call it. */",
            f'#include "{header_file}"\n\n{PREAMBLE}',
            support.needed_by(code),
            *self.memory.tables,
            code,
            self_test,
        ]
        source, header = "\n\n".join(filter(None, parts)).replace("$", name), self._header().replace("$", name)
        if self.facts.labels:
            labels = ",\n".join(f"    {text.string(label)}" for label in self.facts.labels)
            source += f"\n\nconst char *const {name}_labels[{name}_LABELS] = {{\n{labels}\n}};"
        return source + "\n", header

    def _functions(self) -> list[str]:
        functions = []
        for function in self._flow.functions.values():
            about = text.comment(text.remark(", ".join(function.layers))) + "\n" if function.layers else ""
            parameters = ", ".join(PARAMETERS[name] for name in function.parameters)
            functions.append(about + self._function(f"static void {function.name}({parameters})", function.operations))
        head = "static int tick($_state *state, const $_input *in, float *out)"
        return [*functions, "/* With no input, it goes on to the end. */\n" + self._function(head, self._flow.lines)]

    def _function(self, head: str, lines: Sequence[str]) -> str:
        return text.block(head, [*self.memory.pointers("\n".join(lines)), *lines])

    def _calls(self) -> list[str]:
        drain = [f"while (!{self._is_over}) if (tick(state, NULL, out)) return 1;", "return 0;"]
        return [
            text.block("void $_reset($_state *state)", ["memset(state, 0, sizeof *state);", *self.memory.starts]),
            text.block("int $_step($_state *state, const $_input *in, float *out)", ["return tick(state, in, out);"]),
            text.block("int $_finish($_state *state, float *out)", drain),
            *(
                text.block(_declaration(answer), [f"return {'(int)' * answer.is_class}{field};"])
                for answer, field in self._answers
            ),
        ]

    def _header(self) -> str:
        facts, is_audio = self.facts, self.program.outputs[0].op == "samples"
        sizes = [
            *([f"#define $_SAMPLE_RATE {facts.sample_rate}"] if self.takes_samples else []),
            f"#define $_HOP {self.hop} /* {'mono samples' if self.takes_samples else 'values'} that a step takes */",
            f"#define $_OUTPUTS {self.outputs} /* {'samples, from -1 to 1,' if is_audio else 'values'} in a frame */",
            *([f"#define $_LABELS {len(facts.labels)}"] if facts.labels else []),
        ]
        settings = [f"state->{k.name}[0] is {k.meaning}." for answer in facts.answers for k in answer.settings]
        about_state = " ".join(["All that one stream needs: it is too large for most stacks.", *settings])
        calls = {
            "void $_reset($_state *state)": "Begins an utterance. Call it before the first step.",
            "int $_step($_state *state, const $_input *in, float *out)": "Takes $_HOP values. Returns 1 if it wrote a "
            "frame to `out`, as nervpy's Stream gives it, and otherwise 0.",
            "int $_finish($_state *state, float *out)": "After the last step, call it until it returns 0, for the "
            "frames that were waiting for input ahead. An endless stream never needs it.",
            **{_declaration(answer): answer.meaning for answer in facts.answers},
        }
        if facts.labels:
            calls["extern const char *const $_labels[$_LABELS]"] = "Each class's name, in UTF-8."
        calls["int $_self_test($_state *state)"] = (
            "There only if the source is compiled with -D$_SELF_TEST. Returns 1 if a made-up input gives what it gave "
            "on the machine that made this file. It leaves the state reset."
        )
        parts = [
            "/* Printed by nervpy. C99, with no heap and no changing globals; link with libm. */",
            "#ifndef $_H_INCLUDED\n#define $_H_INCLUDED\n\n#include <stdint.h>",
            "\n".join(sizes),
            f"typedef {'int16_t' if self.takes_samples else 'float'} $_input;",
            text.comment(about_state) + "\n" + text.block("typedef struct", self.memory.members()) + " $_state;",
            '#ifdef __cplusplus\nextern "C" {\n#endif',
            *(f"{text.comment(meaning)}\n{declaration};" for declaration, meaning in calls.items()),
            "#ifdef __cplusplus\n}\n#endif\n\n#endif\n",
        ]
        return "\n\n".join(parts)


def _declaration(answer: Answer) -> str:
    return f"{'int' if answer.is_class else 'float'} $_{answer.name}(const $_state *state)"

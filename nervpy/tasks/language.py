"""A model of text."""

from nervpy.tasks.base import SymbolTask, register_task


@register_task("language")
class LanguageModel(SymbolTask):
    """Each frame gives the probabilities of the next character."""

    template = "charlm"
    generates_text = True

"""Pictures of runs and of predictions."""

from nervpy.plots.prediction import plot_prediction
from nervpy.plots.runs import plot_run

__all__ = ["plot_prediction", "plot_run"]

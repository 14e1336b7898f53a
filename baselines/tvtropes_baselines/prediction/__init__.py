"""Find and hide spoilers in any text, with a saved run.

>>> predictor = Predictor.load("runs/tagger")
>>> print(predictor.predict("A fine book. The cook did it.").hide("discord"))
"""

from tvtropes_baselines.data.segmentation import Text
from tvtropes_baselines.prediction.predictor import Predictor
from tvtropes_baselines.prediction.results import Result

__all__ = ["Predictor", "Result", "Text"]

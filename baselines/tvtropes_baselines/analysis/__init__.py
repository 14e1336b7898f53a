"""Model analysis: section 6 of *Spoiler in a Textstack*, with a random-span control and an error analysis."""

from tvtropes_baselines.analysis.report import analyze

__all__ = ["analyze"]

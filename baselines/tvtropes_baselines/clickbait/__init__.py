"""Clickbait spoiling (SemEval-2023 Task 5): classify the spoiler type of a post, and extract its spoiler.

"The paper" in this package is *Sam Miller at SemEval-2023 Task 5* (Bernards, Esser and Thomasius).
"""

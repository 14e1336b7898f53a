"""Training objectives: spoiler detection from labels or a teacher, and masked language modelling."""

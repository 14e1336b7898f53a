"""Documents and labelled corpora: reading, sentence segmentation, splits and decontamination."""

"""Training workflows other than `train_baseline`: ensembling, pretraining and the experiment grid."""

"""The commands of the baselines package. They defer heavy imports, because `--help` imports them all."""

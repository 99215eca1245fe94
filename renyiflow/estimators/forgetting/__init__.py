"""`ForgettingEntropy` and the engines that run it."""

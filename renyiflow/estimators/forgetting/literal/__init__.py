"""The equations as the paper prints them, which `ForgettingEntropy.paper` runs."""

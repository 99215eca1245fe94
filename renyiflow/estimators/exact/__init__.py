"""`ExactEntropy`, for samples and for vectors."""

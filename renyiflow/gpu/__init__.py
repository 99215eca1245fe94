"""CUDA kernels and their launch, through CuPy. Nothing here is imported unless a GPU is wanted."""

"""CUDA kernels and their launch, through CuPy. CuPy is imported only when a GPU is wanted."""

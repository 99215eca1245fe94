"""How loops are made fast: compiling, SIMD, the Gaussian kernel, tiles, threads and the grid."""

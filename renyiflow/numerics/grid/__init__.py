"""Kernel sums over any number of points, in constant time a point.

κ_σ(x − y) = ∫ κ_a(x − t) κ_b(t − y) dt whenever a² + b² = σ², and the trapezoid rule converges on
this very fast. So each point spreads a Gaussian of width b over 16 cells an axis, and a sum over
all points is those cells weighted by a Gaussian of width a.

Space is cut into pages, found by hashing, so the range is unbounded. A page also holds the points
within the kernel's reach of it, so a sum needs one page only. A page lists its points exactly until
there are enough of them to be worth a block of cells.
"""

"""Archives and long recordings, spread over a Dask cluster."""

from renyiflow.errors import MissingExtra

try:
    import distributed  # noqa: F401
except ImportError:
    raise MissingExtra.named("cluster", "running on a cluster") from None

from renyiflow.cluster.ledger import Report
from renyiflow.cluster.scanning import scan
from renyiflow.cluster.tracks import ClusterEntropy, entropy_track

__all__ = ["ClusterEntropy", "Report", "entropy_track", "scan"]

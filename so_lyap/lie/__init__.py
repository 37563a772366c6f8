"""SO(n) and so(n) on plain tensors: any n, any batch shape, float32 and float64."""

from so_lyap.lie.algebra import dimension, hat, vee
from so_lyap.lie.maps import MODES, dexp_inv, exp, log, spinor
from so_lyap.lie.sampling import sample_chart, sample_haar

__all__ = [
    "MODES",
    "dexp_inv",
    "dimension",
    "exp",
    "hat",
    "log",
    "sample_chart",
    "sample_haar",
    "spinor",
    "vee",
]

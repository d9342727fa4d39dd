"""PyTorch's layers in our layout, for the layers that `tests.goldens` does not cover."""

from tests import goldens


def weight_norm(ours, arrays, theirs, widths=None):
    layer = goldens.linear(ours, arrays[f"{theirs}.weight_v"], arrays[f"{theirs}.bias"], widths)
    gain = arrays[f"{theirs}.weight_g"]
    return layer | {f"{ours}.gain": gain[:, 0] if gain.ndim else gain}


def weight_norms(arrays, names):
    layers = (weight_norm(ours, arrays, theirs) for ours, theirs in names.items())
    return {name: array for layer in layers for name, array in layer.items()}


def counter(arrays, prefix=""):
    """The reference's first slope is always zero, and its last eight maps are never used."""
    return {f"{prefix}maps.{i}.slopes": arrays[f"{prefix}f.{i}.weight"][1:] for i in range(8)}

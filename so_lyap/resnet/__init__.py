"""Residual networks that stay on a sphere or a rotation group, with baselines and fitting."""

from so_lyap.resnet.layers import ManifoldLayer, ManifoldResNet
from so_lyap.resnet.spaces import Rotations, Sphere

__all__ = ["ManifoldLayer", "ManifoldResNet", "Rotations", "Sphere"]

"""Rotating bodies: their dynamics, their limits, and their simulation."""

from so_lyap.systems.custom import Custom
from so_lyap.systems.definition import define
from so_lyap.systems.domain import Domain
from so_lyap.systems.integrator import Fates, Simulator
from so_lyap.systems.pendulum import Pendulum
from so_lyap.systems.planar import TwoMachine, VanDerPol
from so_lyap.systems.rigid_body import RigidBody
from so_lyap.systems.system import System

__all__ = [
    "Custom",
    "Domain",
    "Fates",
    "Pendulum",
    "RigidBody",
    "Simulator",
    "System",
    "TwoMachine",
    "VanDerPol",
    "define",
]

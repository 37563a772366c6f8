"""What a region says of a batch of states, and what a simulation adds."""

import math

import torch
from torch import Tensor

from so_lyap.region import Region
from so_lyap.systems import Domain, Simulator


class Query:
    """Answers for the tested region, or with `proved` for the proved one."""

    def __init__(self, region: Region, *, proved: bool = False, simulate: bool = False) -> None:
        self.region, self.proved = region, proved
        self.sublevels = region.sublevels(proved)
        self.level = (region.proved_level if proved else region.level) or 0.0
        # A chart's cut limits the region, but not the body.
        self.simulator = Simulator(Domain(region.system), 1e-6) if simulate else None

    def __call__(self, R: Tensor, x: Tensor) -> dict[str, Tensor]:
        """`value`, `inside` and `proved`; with a simulation, `enters` and `entry_time` too."""
        z = self.sublevels.domain.encode(R, x)
        value, inside = self._locate(z)
        proved = inside.clone()
        if not self.proved:
            proved[inside] = self.region.contains(R[inside], x[inside], proved=True)
        answers = {"value": value, "inside": inside, "proved": proved}
        if self.simulator:
            time = torch.zeros_like(value)
            time[~inside] = self._entry_times(self.simulator, z[~inside])
            answers |= {"enters": ~time.isnan(), "entry_time": time}
        return answers

    def _locate(self, z: Tensor) -> tuple[Tensor, Tensor]:
        domain, value = self.sublevels.domain, self.sublevels.value(z)
        return value, (value < self.level) & domain.allows(domain.fold(z))

    def _entry_times(self, simulator: Simulator, z: Tensor) -> Tensor:
        """NaN for a state that leaves the limits, or settles elsewhere, first."""
        entry, last_time, last_height = z.new_full((3, len(z)), math.nan)
        if not (self.level and len(z)):
            return entry

        def observe(index: Tensor, time: Tensor, state: Tensor) -> None:
            waiting = entry[index].isnan()
            index, time = index[waiting], time[waiting]
            value, inside = self._locate(state[waiting])
            height = (value / self.level).log()
            # The crossing lies between two steps.
            back = (height / (height - last_height[index])).clamp(0, 1).nan_to_num(0)
            entry[index[inside]] = time.lerp(last_time[index], back)[inside]
            last_time[index], last_height[index] = time, height

        fates = simulator.run(simulator.domain.fold(z), observe)
        # A region smaller than the simulator's goal is entered on arrival.
        return entry.where(~entry.isnan() | ~fates.converged, fates.time)

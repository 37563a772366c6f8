"""Trains a V that is cheap to prove: small, smooth, and decreasing with a margin."""

import time
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from so_lyap.context import Context
from so_lyap.graph import Network
from so_lyap.region import Lyapunov
from so_lyap.roa.candidate import Candidate, as_network, initial_layers
from so_lyap.roa.conditions import interior
from so_lyap.roa.examples import choose, collect
from so_lyap.roa.soap import Soap
from so_lyap.roa.survey import Survey
from so_lyap.roa.swarm import Terrain, climb

P = dict(w=[24, 24], steps=2500, f=1, m=0.1, mf=0.03, top=0.15, cv=0.003, lr=0.01, p0=0.3, p1=1, sharp=3,
    wex=0.15, g0=0.5, ex=0.5, t2=0.05, m2=0.02, hard=3, ff=10, wl=0, wd=0, pw=1, hk=1, eq=0.4, weq=1)


class Apprentice:
    def __init__(self, survey: Survey, context: Context, earlier: int) -> None:
        self.context, self.generator = context, context.generator(f"provable {earlier}")
        domain = survey.domain
        examples = collect(survey, domain, 30_000, self.generator)
        self.candidate = Candidate(domain, survey, examples.converging, False, bool(P["f"]))
        self.terrain = Terrain(domain, survey.spread)
        self.converging, self.paths = interior(examples.converging), interior(examples.converging_paths)
        self.failing = interior(torch.cat([examples.failing, examples.failing_paths]))
        self.equilibria = interior(examples.equilibria)
        self.layers = initial_layers([self.candidate.features, *P["w"], 1], self.generator)

    def train(self, cells: float, seconds: float, hard: Sequence[Sequence[float]]) -> Lyapunov:
        g, cand, ter = self.generator, self.candidate, self.terrain
        resolution = 24 / cells ** (1 / cand.domain.dimension)
        cv, m = P["cv"] * resolution**3.3, min(max(P["m"] * resolution**0.6, 0.02), 0.15)
        layers = [layer.requires_grad_() for layer in self.layers]
        opt, N = Soap(layers), 512
        part, vel = choose(self.converging, N, g), torch.zeros(N, cand.domain.dimension).double()
        stride, neg, mem, top = torch.zeros(N, 1).double(), self.failing[:1], part[:1], P["top"]

        def slack(h, p, m=m):
            return (h + m).where(p[:, -1] < 0, P["ff"] * (h + P["mf"] * m / 0.1))

        def score(s, h, p):
            return torch.minimum(top - s, slack(h, p)).nan_to_num(-9)

        def fault(depth, b, delta):
            a, b = depth.relu(), b.relu()
            v = 2 * a * b / (a + b + 1e-9)
            return huber_loss(v, torch.zeros_like(v), reduction="sum", delta=delta) / delta / 256

        begun = time.monotonic()
        for k in self.context.progress("training a V to prove", P["steps"]):
            share = max(k / P["steps"], (time.monotonic() - begun) / seconds)
            if share > 1:
                break
            cond = partial(cand.conditions, as_network([l.detach() for l in layers], "tanh"))
            if k % 10 == 0:
                with torch.no_grad():
                    fl = torch.cat([choose(self.failing, 1024, g), neg])
                    neg = fl[cond(fl)[0].argsort()[:256]]
                    eqs = self.equilibria[cond(self.equilibria)[0].argsort()[:16]] if len(self.equilibria) else self.equilibria
                    pools = (self.converging, 768), (self.paths, 768), (neg, 256), (self.equilibria, 64), (mem, 128)
                    inner = torch.cat([choose(p, n, g) for p, n in pools])
                    inner = ter.jitter(inner, 0.5 * torch.rand(len(inner), 1, generator=g) ** 2, g)
                    faces = ter.on_faces(choose(inner[:, :-1], 512, g), g)
                    pr = torch.cat([inner, faces])
                    sc = score(*cond(pr), pr)
                    scr = pr[sc.argsort(descending=True)[:512]]
                    old = torch.arange(k // 10 % 6, N, 6)
                    sc += 0.1 * torch.randn(len(sc), generator=g)
                    nf = min(len(old) // 4, len(faces))
                    part[old] = torch.cat([inner[sc[: len(inner)].topk(len(old) - nf).indices], faces[sc[len(inner) :].topk(nf).indices]])
                    vel[old] = 0
                    stride[old, 0] = 0.4 * 0.25 ** torch.rand(len(old), generator=g).double()
            if k % 2 == 0:
                before = part
                part, s, h = climb(ter, cond, before, vel, lambda s, h: top - slack(h, before).relu(), stride)
                stride *= 0.15 ** (2 / 60)
                worst = before[score(s, h, before).topk(128).indices]
                mem = torch.cat([mem, worst[:8]])[-4096:]
            groups = [choose(self.converging, 384, g), torch.cat([choose(neg, 64, g), choose(eqs, 8, g)]), choose(scr, 192, g), worst, choose(mem, 64, g)]
            pr = torch.cat(groups)
            front = cand.front(pr, ("spectral", 1))
            network = as_network(layers, "tanh")
            s, h = cand.finish(network, front)
            vol = -(torch.sigmoid(-s[:384] * P["sharp"]).mean() + 1e-3).log()
            exc = (P["ex"] - s[384 : 384 + len(groups[1])]).relu().mean()
            press = P["p0"] * (P["p1"] / P["p0"]) ** min(1, share / 0.7)
            v = fault(top - s, slack(h, pr), 0.2) + P["hard"] * share * fault(P["t2"] - s, P["hk"] * slack(h, pr, P["m2"]), 0.03)
            eq = (P["eq"] - s[448 : 384 + len(groups[1])]).relu().sum() / 8
            loss = vol + P["wex"] * exc + press * v + P["weq"] * eq
            if cv > 1e-5:
                E = roughness(network, front[:96, : cand.features].float()).mean()
                loss = loss + cv * E
            gr = torch.autograd.grad(loss, layers)
            size = torch.nn.utils.get_total_norm(gr).item()
            if size < torch.inf:
                opt.step([x / max(size / 10, 1) for x in gr], k, P["lr"] * min((k + 1) / 50, max(1 - share, 0.01)), P["wd"])
        self.info = f"held {(s[:384] < 0).float().mean():.2f} E {E.item() if cv > 1e-5 else 0:.1f} worst {sc.max():.2f}"
        return cand.lyapunov(as_network([l.detach().double() for l in layers], "tanh"))


def roughness(network: Network, features: Tensor) -> Tensor:
    """An estimate of N's third derivative with no cancelling between units, as the prover sees it."""
    weights, biases = [w[0] for w in network.weights], [b[0] for b in network.biases]
    h, jacobian, units = features, None, []
    for W, b in zip(weights[:-1], biases, strict=False):
        jacobian = W if jacobian is None else W @ jacobian
        h = torch.addmm(b, h, W.T).tanh()
        slope = 1 - h * h
        units.append((W, slope, (jacobian.square().sum(-1) + 1e-8).sqrt()))
        jacobian = slope[..., None] * jacobian
    adjoint, total = weights[-1], features.new_zeros(())
    for W, slope, speed in reversed(units):
        total = total + (adjoint.abs() * (slope + 1e-3).sqrt() * speed * (speed + P["g0"]) ** 2).sum(-1)
        adjoint = (adjoint * slope) @ W
    return total

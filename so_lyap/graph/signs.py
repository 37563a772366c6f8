"""A builder that shares terms which differ only in sign."""

from typing import override

from so_lyap.graph.builder import Builder, Operand, Scalar


class SignedBuilder(Builder):
    """Moves each negation outward, which changes no value but a zero's sign.

    A function's values at a spinor and at its negative then share all that is odd or even in it.
    """

    @override
    def apply(self, op: str, *operands: Operand, data: float | None = None) -> Scalar:
        if op not in ("add", "sub", "mul"):
            return super().apply(op, *operands, data=data)
        (a, flip), (b, minus) = map(self._unsigned, operands)
        if op == "mul":
            flip ^= minus
        else:
            op = "sub" if flip ^ minus ^ (op == "sub") else "add"
            if op == "sub" and a.index > b.index:
                a, b, flip = b, a, not flip
        result = super().apply(op, a, b)
        return -result if flip else result

    def _unsigned(self, operand: Operand) -> tuple[Scalar, bool]:
        value = self.wrap(operand)
        node = self.nodes[value.index]
        return (Scalar(self, node.args[0]), True) if node.op == "neg" else (value, False)

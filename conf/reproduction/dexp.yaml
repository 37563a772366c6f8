# Error and time of the three modes of dExp⁻¹, against the angle and n
kind: dexp

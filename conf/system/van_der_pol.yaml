# Van der Pol's oscillator in reversed time, on SO(2) × R
kind: van_der_pol

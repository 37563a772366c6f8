"""Users' tables in, tensors out, and the tables back out as plain CSV."""

from so_lyap.tables.output import CsvOutput
from so_lyap.tables.states import States, StateTable, open_states
from so_lyap.tables.units import Conventions

__all__ = ["Conventions", "CsvOutput", "StateTable", "States", "open_states"]

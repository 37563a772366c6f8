"""`so-lyap query`: a table of states, or one state, against a run's region."""

import os
import re
import sys
from argparse import ArgumentParser, Namespace

lazy import polars as pl

from so_lyap.cli.table_options import add_table_options, conventions
from so_lyap.errors import InputError
lazy from so_lyap.experiments.query import Query
lazy from so_lyap.runs.folder import RunFolder
lazy from so_lyap.runs.roa import load_region
lazy from so_lyap.tables import CsvOutput, open_states


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a region-of-attraction run")
    parser.add_argument(
        "states",
        metavar="FILE",
        nargs="+",
        help="a table, - for standard input, or one state such as rx=0.1 ry=0 rz=0 wx=0 wy=0 wz=0",
    )
    parser.add_argument(
        "--simulate",
        action="store_true",
        help="also say whether each state enters the region, and after how long",
    )
    parser.add_argument("--proved", action="store_true", help="answer for the proved region")
    add_table_options(parser)


def run(arguments: Namespace) -> None:
    region = load_region(RunFolder.open(arguments.run, "roa"))
    query = Query(region, proved=arguments.proved, simulate=arguments.simulate)
    system, source = region.system, _source(arguments.states)
    guarantees = pl.Series(["none", "tested", "proved"])
    rows = inside = proved = 0
    with (
        open_states(
            source, system.n, system.d, conventions(arguments), system.state_names
        ) as table,
        CsvOutput(sys.stdout) as output,
    ):
        print(table.description, file=sys.stderr)
        for batch in table:
            answers = query(batch.R, batch.x)
            grade = answers["inside"].long() + answers["proved"]
            columns = {"guarantee" if name == "proved" else name: answers[name] for name in answers}
            output.write(batch.rows, columns | {"guarantee": guarantees.gather(grade.numpy())})
            rows += len(grade)
            inside += int(answers["inside"].sum())
            proved += int(answers["proved"].sum())
    kind = "proved" if arguments.proved else "tested"
    note = f"{inside:,} of {rows:,} states are inside the {kind} region, V < {query.level:.6g}"
    if region.proved_level and not arguments.proved:
        note += f", and {proved:,} of them are proved"
    if inside < rows and not arguments.simulate:
        note += ". A state outside may still recover: --simulate follows it"
    print(f"{note}.", file=sys.stderr)


def _source(words: list[str]) -> str | list[str]:
    if len(words) == 1 and ("=" not in words[0] or os.path.exists(words[0])):
        return words[0]
    if all("=" in word for word in words):
        # The pairs may come as one word, with commas or spaces between them.
        return re.split(r"[,\s]+(?=[^\s,=]+=)", words[0]) if len(words) == 1 else words
    raise InputError(
        f"'{' '.join(words)}' is neither one file nor one state. Quote a path that has spaces, "
        "or write a state as name=value pairs: rx=0.1 ry=0 rz=0 wx=0 wy=0 wz=0."
    )

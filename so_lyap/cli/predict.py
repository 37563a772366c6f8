"""`so-lyap predict RUN FILE`."""

import argparse
import sys

from so_lyap.cli.table_options import add_table_options, conventions
lazy from so_lyap.experiments.resnet_predict import predict_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the folder of a ResNet run")
    parser.add_argument("file", metavar="FILE", help="a table of states, or - for standard input")
    add_table_options(parser)


def run(arguments: argparse.Namespace) -> None:
    predict_table(arguments.run, arguments.file, conventions(arguments), sys.stdout, sys.stderr)

"""The options of every command that reads a table."""

import argparse

lazy from so_lyap.tables import Conventions


def add_table_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what the table's header leaves open")
    group.add_argument(
        "--quaternion-order",
        choices=["wxyz", "xyzw"],
        type=str.lower,
        help="of quaternion columns that are numbered or have no names",
    )
    group.add_argument("--angle-unit", metavar="{rad,deg}", help="Euler angles need one")
    group.add_argument("--rate-unit", metavar="{rad/s,deg/s,rpm}", help="rad/s by default")
    group.add_argument("--time-unit", metavar="{s,ms,us,ns,min,h,d}", help="of a time series")
    group.add_argument(
        "--world-to-body", action="store_true", help="the attitudes take world to body coordinates"
    )


def conventions(arguments: argparse.Namespace) -> Conventions:
    return Conventions(
        arguments.quaternion_order,
        arguments.angle_unit,
        arguments.rate_unit,
        arguments.time_unit,
        arguments.world_to_body,
    )

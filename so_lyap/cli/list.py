"""`so-lyap list`: every choice, a line on each."""

from argparse import ArgumentParser, Namespace

lazy from so_lyap.experiments import catalog


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "`so-lyap train system=NAME --cfg job` shows the keys of any choice."


def run(arguments: Namespace) -> None:
    sections = {}
    for folder, users in catalog.folders().items():
        group = folder.partition("/")[0]
        title = f"{group} (for {', '.join(users)})" if users else group
        sections[title] = catalog.choices(folder)
    width = max(len(name) for choices in sections.values() for name in choices)
    for title, choices in sections.items():
        print(title)
        for name, description in choices.items():
            print(f"  {name:{width}}  {description}".rstrip())

import click

from compatgate.cli.options import output_option
from compatgate.cli.render.output import print_data


@click.command("schema")
@click.argument("kind", type=click.Choice(["spec", "config"]))
@output_option
def command(kind: str, output: str | None) -> None:
    """Print the JSON Schema of specs or of the configuration."""
    if kind == "spec":
        from compatgate.spec.schema import json_schema

        schema = json_schema()
    else:
        from compatgate.config.model import Configuration

        schema = {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            **Configuration.model_json_schema(),
        }
    print_data(schema, output or "json")

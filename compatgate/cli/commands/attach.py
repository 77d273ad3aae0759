from pathlib import Path

import click

from compatgate.cli.errors import CommandError
from compatgate.cli.inputs.documents import read_file
from compatgate.cli.options import RegistryFlags, output_option, platform_option, registry_options
from compatgate.cli.render.findings import finding_line, is_error
from compatgate.cli.render.output import note, print_data, print_table, progress, say, warn
from compatgate.spec.limits import MAX_BYTES
from compatgate.spec.lint import lint
from compatgate.text import plain


@click.command("attach")
@click.argument("image")
@click.argument("path", metavar="SPEC", type=click.Path(readable=False))
@platform_option("Attach to this build of a multi-platform image, not to them all.")
@registry_options
@output_option
def command(image: str, path: str, platform: str | None, registry: RegistryFlags, output: str | None) -> None:
    """Lint a spec, and attach it to an image in its registry.

    It takes the place of any spec attached before. The image and its digest do not change.
    """
    from compatgate.cli.inputs.registries import Finder, read_reference
    from compatgate.registry.oci.attachment import CannotAttach, attach

    reference = read_reference(image)
    name, data = read_file(path, MAX_BYTES)
    findings = lint(data, name)
    for finding in findings:
        note(*finding_line(name, finding))
    if any(map(is_error, findings)):
        raise CommandError(f"{name} has errors, so nothing was attached")

    title = "spec.yaml" if path == "-" else plain(Path(path).name)
    with progress(f"Attaching {name} to {image}"), Finder(registry) as finder:
        try:
            done = finder.write(
                reference, "attach to", lambda to: attach(to, reference, data, title, platform)
            )
        except CannotAttach as fault:
            raise CommandError(*fault.args) from None
    _warn_if_overridden(image, done.artifact, platform, registry)
    if output:
        result = {"image": image, "platform": platform, "subject": done.subject, "artifact": done.artifact}
        print_data(result | {"changed": done.changed}, output)
        return
    target = f"{image} ({platform})" if platform else image
    say(f"Attached {name} to {target}." if done.changed else f"{target} has this spec already.")
    print_table((), [("Subject:", done.subject), ("Artifact:", done.artifact)])


def _warn_if_overridden(image: str, artifact: str, platform: str | None, registry: RegistryFlags) -> None:
    """Reads the image back as the controller will."""
    from compatgate.cli.inputs.registries import certain, look_up
    from compatgate.image.answers import Found

    try:
        answer = certain(image, look_up(image, registry))
    except CommandError as failure:
        warn(f"attached, but {failure.args[0]}")
        return
    in_force = answer.artifacts if isinstance(answer, Found) else {}
    others = [name for name, found in in_force.items() if not found or found.digest != artifact]
    if others and not platform and "*" not in others:
        warn(f"{', '.join(others)} keeps a spec of its own; replace that one with --platform")
    elif len(others) == len(in_force):
        warn("the new spec is not in force yet; see what is with `compatgate show`")

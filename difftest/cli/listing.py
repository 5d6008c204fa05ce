import click

from difftest.cli import options


@click.command("list")
@options.family_option
def command(families: tuple[str, ...]) -> None:
    """Show the families, with their axes and rules."""
    from difftest.model.catalog import groups, select_with_programs
    from difftest.model.function import FAMILIES, GROUP
    from difftest.model.kernel import KERNELS
    from difftest.render.prose import describe_family

    modelled, programs = select_with_programs(families) if families else (groups()["all"], FAMILIES)
    for family in modelled:
        click.echo(describe_family(family) + "\n")
    for name in programs:
        click.echo(f"{name}: {FAMILIES[name]}\n")
    click.echo("Groups:")
    for name, members in groups().items():
        names = "every family" if name == "all" else " ".join(family.name for family in members)
        click.echo(f"  {name:<12}{names}")
    click.echo(f"  {KERNELS} nvgpu-* amdgpu-* gpu-* (only for check and fuzz)")
    click.echo(f"  {GROUP:<12}{' '.join(FAMILIES)} (only for check and fuzz)")
    click.echo("\nA value in brackets is the default, which ids leave out.")
    click.echo("A case can also break the rules arch, ptx-version and wave-size.")

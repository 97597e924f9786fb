"""`redmark serve` and `redmark space`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from redmark.studio.cli import shared, verifier_options

commands = typer.Typer()


@commands.command()
@verifier_options.takes(*verifier_options.ALL)
def serve(
    options: verifier_options.Chosen,
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, envvar="GRADIO_SERVER_PORT", help="[default: the first free one from 7860]"),
    ] = None,
    host: Annotated[
        str, typer.Option(envvar="GRADIO_SERVER_NAME", help="Any address but loopback needs accounts or --demo.")
    ] = "127.0.0.1",
    share: Annotated[
        bool,
        typer.Option("--share", envvar="GRADIO_SHARE", help="Make a public Gradio link. Needs accounts or --demo."),
    ] = False,
    demo: Annotated[bool, typer.Option("--demo", help="Give each visitor a private, expiring workspace.")] = False,
    open_browser: Annotated[bool, typer.Option("--open", help="Open the studio in a browser.")] = False,
    verifier: shared.VerifierSpec = None,
    generator: shared.GeneratorSpec = None,
    workspace: shared.Folder = shared.DEFAULT_WORKSPACE,
) -> None:
    """Start the studio."""
    from redmark.studio.runtime.model_host import ModelHost
    from redmark.studio.web.access import Access
    from redmark.studio.web.state import Studio
    from redmark.studio.workflows.space import on_zero_gpu, runs_as_demo

    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # an idle model thread must not spin while people wait
    demo = demo or runs_as_demo(workspace)
    access = Access(None if demo else shared.open_workspace(workspace, create=True), host, share=share)

    if on_zero_gpu():
        from redmark.studio.web.zero_gpu import ZeroGpu

        gpu = ZeroGpu(verifier, generator, options)
        studio = Studio(access, gpu.cpu_host, gpu)
    else:
        studio = Studio(access, ModelHost(verifier, generator, options, gives_way=True))

    from redmark.studio.web import server

    server.serve(studio, host, port, share=share, open_browser=open_browser)


@commands.command()
def space(
    out: Annotated[Path, typer.Option(help="A new or empty folder.")] = Path("space"), as_json: shared.AsJson = False
) -> None:
    """Write a folder to push as a Hugging Face Space."""
    from redmark.studio.workflows.space import write_space

    write_space(out)
    shared.say({"out": str(out)}, f"Wrote {out}. Push it with: hf upload OWNER/NAME {out} --repo-type space", as_json)

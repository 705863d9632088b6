"""`driftnest demo`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the demo's files.")] = Path(
        "driftnest-demo"
    ),
) -> None:
    """Cluster a generated stream in which clusters drift, appear, split, merge, vanish and return."""
    from driftnest.api.generate import write_stream
    from driftnest.api.run import run
    from driftnest.cli.session import progress_bar, reporting, say
    from driftnest.cli.summary import print_summary
    from driftnest.datasets import scripted

    with reporting():
        out.mkdir(parents=True, exist_ok=True)
        stream = scripted(noise=0.01)
        write_stream(stream, out / "stream.csv")
        with progress_bar() as progress:
            result = run(
                out / "stream.csv",
                out / "labeled.csv",
                label="label",
                events=out / "events.jsonl",
                report=out / "report.html",
                save_model=out / "model.dn",
                progress=progress,
            )
        print_summary(result)
        say(
            "What the generator did: "
            + ", ".join(f"{event.kind} near row {event.row:,}" for event in stream.events if event.row)
        )
        say("What driftnest reported:")
        for event in map(json.loads, (out / "events.jsonl").read_text(encoding="utf-8").splitlines()):
            related = f" with {', '.join(map(str, event['related']))}" if event["related"] else ""
            say(f"  row {event['row']:>6,}  {event['kind']} of {event['cluster']}{related}")
        say(f"The stream, its labels, the events and the model are in {out}.")
        say(f"To watch the stream, open {(out / 'report.html').resolve().as_uri()}")

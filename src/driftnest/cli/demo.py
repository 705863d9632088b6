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
    """Watch a generated pump whose faults come, go and return, and write its alerts and a report."""
    from driftnest.api.demo import write_fleet, write_pump
    from driftnest.api.run import run
    from driftnest.cli.session import progress_bar, reporting, say
    from driftnest.cli.summary import print_summary

    with reporting():
        out.mkdir(parents=True, exist_ok=True)
        write_pump(out / "stream.csv")
        write_fleet(out / "fleet.jsonl")
        say(f"{out / 'stream.csv'} holds eight days of a pump's readings. Only the score uses its `label`.")
        with progress_bar() as progress:
            result = run(
                out / "stream.csv",
                out / "labeled.csv",
                time="time",
                label="label",
                events=out / "events.jsonl",
                alerts=out / "alerts.jsonl",
                report=out / "report.html",
                save_model=out / "model.dn",
                progress=progress,
            )
        print_summary(result)
        say("The alerts:")
        for alert in map(json.loads, (out / "alerts.jsonl").read_text(encoding="utf-8").splitlines()):
            say(f"  {alert['raised_time'][:16].replace('T', ' ')}  {alert['summary']}")
        say(f"The labels, the events, the alerts and the model are in {out}.")
        say(f"Now open the report: {(out / 'report.html').resolve().as_uri()}")

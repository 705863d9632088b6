"""The experiments of both papers."""

import warnings
from collections.abc import Callable
from pathlib import Path

from driftnest.errors import DriftnestWarning, InputError
from driftnest.evaluation.findings import Findings
from driftnest.evaluation.papers import acsc_ants, acsc_cost, acsc_quality, acsc_robustness, cndenstream
from driftnest.evaluation.papers.acsc_lab import Lab


def reproduce(
    paper: str, folder: Path, data_dir: Path | None, quick: bool, show: Callable[[str], None]
) -> None:
    if paper not in ("acsc", "cndenstream"):
        raise InputError(f"The paper must be acsc or cndenstream; got {paper!r}.")
    findings = Findings(folder, show)
    if quick:
        findings.note("This is a quick run, on fewer rows and seeds. Its verdicts are only a guide.")
    # Bad radii are tried on purpose.
    with warnings.catch_warnings(action="ignore", category=DriftnestWarning):
        if paper == "cndenstream":
            cndenstream.run(findings, data_dir, quick)
        else:
            lab = Lab(findings, data_dir, quick)
            for part in (acsc_quality, acsc_cost, acsc_ants, acsc_robustness):
                part.run(lab)
    findings.table("claims", "The paper's claims", ("claim", "paper", "measured", "verdict"), findings.claims)

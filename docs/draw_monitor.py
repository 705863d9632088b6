"""Draw monitor.png, the picture of the alert score."""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import driftnest

random = np.random.default_rng(0)
rows = np.arange(5000)
load = 50 + 20 * np.sin(rows / 40) + random.normal(0, 0.3, len(rows))
table = pd.DataFrame({"load": load, "amps": random.normal(load / 2, 0.2), "heat": random.normal(60, 1, 5000)})
table.loc[2200, "heat"] += 15
table.loc[3000:3299, "amps"] += 3
table.loc[4000:4399, "heat"] = 60.2
with tempfile.TemporaryDirectory() as folder:
    result = driftnest.run(table.round(2), alerts=Path(folder, "alerts.jsonl"), alert_score=True)
    alerts = result.to_frame("alerts").query("kind == 'over'")

figure, axes = plt.subplots(3, sharex=True, figsize=(11, 4.2), layout="constrained")
table[["load", "amps"]].plot(ax=axes[0], linewidth=0.8).legend(loc="upper left")
table["heat"].plot(ax=axes[1], linewidth=0.5, color="C2", ylabel="heat")
result.to_frame("rows")["alert_score"].plot(ax=axes[2], linewidth=0.5, color="k", ylabel="alert score")
axes[2].axhline(1, color="C3", linewidth=1)
axes[2].set(xlim=(1500, 5000), xlabel="row")
for alert in alerts.itertuples():
    axes[0].text(alert.row, 1.03, alert.cause, transform=axes[0].get_xaxis_transform())
    for each in axes:
        each.axvspan(alert.row - 5, alert.row + alert.n_rows + 5, color="C3", alpha=0.15, linewidth=0)
figure.savefig(Path(__file__).with_name("monitor.png"), dpi=90)

"""Draw views.png, the picture of AutoStream's two views."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from driftnest import AutoStream, datasets

figure, axes = plt.subplot_mosaic("abbb;accc", figsize=(11, 3.2), layout="constrained")
style = {"cmap": "tab10", "vmin": 0, "vmax": 10, "s": 3, "linewidths": 0}
mixed = datasets.shapes(6000).arrays()[0]
axes["a"].scatter(*mixed.T, c=AutoStream().fit_predict(mixed), **style)
axes["a"].set(title="By density: sources are mixed", xticks=[], yticks=[])
readings = datasets.machine(9000, n_features=2, n_regimes=3, step=0.25, shift=4).arrays()[0]
labels = AutoStream(scale="auto").fit_predict(readings)
for name, column in zip("bc", readings.T, strict=True):
    axes[name].scatter(np.arange(len(column)), column, c=labels, **style)
axes["b"].set(title="By order: states follow each other, and come back", ylabel="reading 1", xticks=[])
axes["c"].set(xlabel="row", ylabel="reading 2")
figure.savefig(Path(__file__).with_name("views.png"), dpi=90)

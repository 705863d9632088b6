"""How each id looks. Colors stay apart under color blindness, and shapes repeat on another cycle."""

COLORS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#999933", "#882255"
DARK_COLORS = (
    "#3d9be0",
    "#e69f00",
    "#1fbf91",
    "#cc79a7",
    "#9ad8fb",
    "#f0742a",
    "#9085f0",
    "#bdbd55",
    "#e8557f",
)
NOISE_COLOR = "#c6c9ce"
# Each mark as Plotly names it, and as matplotlib does.
SHAPES = {
    "circle": "o",
    "square": "s",
    "triangle-up": "^",
    "diamond": "D",
    "cross": "P",
    "triangle-down": "v",
    "x": "X",
}
EVENT_SHAPES = {
    "birth": ("circle", "o"),
    "split": ("triangle-left", "<"),
    "merge": ("triangle-right", ">"),
    "death": ("x", "X"),
    "return": ("diamond", "D"),
}


def color_of(cluster: int) -> str:
    return NOISE_COLOR if cluster < 0 else COLORS[cluster % len(COLORS)]


def marker_of(cluster: int) -> str:
    return list(SHAPES.values())[max(cluster, 0) % len(SHAPES)]

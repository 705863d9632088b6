"""Options that say how to read a table, which several commands share."""

from typing import Annotated

from typer import Option

Text = str | None
Texts = list[str] | None

Features = Annotated[Texts, Option(metavar="A,B", help="Cluster on these columns only.")]
Ignore = Annotated[Texts, Option(metavar="A,B", help="Do not cluster on these columns.")]
Weights = Annotated[
    Texts, Option("--weight", metavar="COLUMN=FACTOR", help="Make a column count more or less.")
]
Log = Annotated[Texts, Option(metavar="A,B", help="Cluster on the logarithm of these columns.")]
Label = Annotated[Text, Option(metavar="COLUMN", help="True classes, used only to score the result.")]
Time = Annotated[Text, Option(metavar="COLUMN", help="Timestamps, by which old rows fade.")]
TimeFormat = Annotated[
    Text, Option(metavar="FORMAT", help="number, day-first, month-first, or a format such as %d/%m/%Y.")
]
Scale = Annotated[Text, Option(metavar="METHOD", help="range (the default), standard, robust or none.")]
Metric = Annotated[Text, Option(metavar="NAME", help="euclidean (the default), cosine or haversine.")]
Seed = Annotated[int | None, Option(metavar="N", help="Default: 0.")]
OnBadRow = Annotated[str, Option(metavar="ACTION", help="error or skip.")]
FillMissing = Annotated[
    Text, Option(metavar="RULE", help="Fill missing numbers: previous, median, or a number.")
]
Format = Annotated[
    Text,
    Option(
        metavar="NAME",
        help="csv, jsonl, arff, parquet, arrow, npy or xlsx, if the extension does not say.",
    ),
]
Encoding = Annotated[str, Option(metavar="NAME", help="The encoding of text input.")]
Delimiter = Annotated[
    Text, Option(metavar="MARK", help="The mark between cells: one character, tab or space.")
]
Decimal = Annotated[Text, Option(metavar="MARK", help="The decimal mark: . or ,")]
Header = Annotated[
    bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")
]
SkipRows = Annotated[int | None, Option(metavar="N", min=0, help="The lines above the header.")]
Sheet = Annotated[Text, Option(metavar="NAME", help="The sheet of a workbook.")]

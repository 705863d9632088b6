"""The loop of a run."""

from collections.abc import Callable, Iterator

from driftnest.errors import InputError
from driftnest.io.chunk import Chunk
from driftnest.pipeline.intake import Intake
from driftnest.pipeline.labeler import Labeler
from driftnest.pipeline.outputs import Outputs


def pump(
    chunks: Iterator[Chunk],
    intake: Intake,
    labeler: Labeler,
    outputs: Outputs,
    progress: Callable[[int], None],
) -> None:
    """Label every row. If the input turns bad, write the rows before that point, and then raise."""

    def write_waiting_rows() -> None:
        if last := labeler.finish():
            outputs.write(last, intake)

    try:
        for batch in intake.batches(chunks):
            if len(batch):
                outputs.write(labeler.push(batch), intake)
            progress(intake.n_read)
        write_waiting_rows()
    except InputError:
        write_waiting_rows()
        raise
    finally:
        outputs.close()

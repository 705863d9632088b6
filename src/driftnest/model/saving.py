"""One stream as a saved document, and back."""

from dataclasses import replace
from typing import Any

from driftnest.model.factory import Settings, StreamFactory
from driftnest.model.fleet_engine import FleetEngine
from driftnest.model.parameters import checked_parameters
from driftnest.model.stream import Stream
from driftnest.storage import files
from driftnest.storage.container import Document
from driftnest.storage.declare import schema_of
from driftnest.storage.kinds import Free, Kind, Maybe, Record, Scope, require

# The settings say which algorithm it is, so the engine is checked later, by its own schema.
_STREAM = schema_of(Stream).extended(engine=Kind(), fleet_engine=Maybe(schema_of(FleetEngine)))
MODEL = Record(settings=Free(), stream=Maybe(_STREAM))


def document_of(subject: str, settings: Settings, stream: Stream | None) -> Document:
    content: dict[str, Any] = {"settings": settings, "stream": None}
    if stream:
        engine = stream.engine
        of_fleet = None
        if isinstance(engine, FleetEngine):
            of_fleet = engine
            engine = engine.inner
        content["stream"] = vars(stream) | {
            "engine": schema_of(type(engine)).dump(engine),
            "fleet_engine": of_fleet,
        }
    return Document(files.FORMAT_VERSION, subject, MODEL.dump(content))


def restored_settings(content: Any) -> Settings:
    settings: Settings = MODEL.fields["settings"].load(content["settings"])
    return settings


def restored_stream(factory: StreamFactory, content: Any, scope: Scope) -> Stream | None:
    """Start a stream from the settings, and put the saved state into it."""
    scope.settings = checked_parameters(factory.model)
    require(scope.settings.keys() - restored_settings(content).keys() <= {"n_jobs"}, "a setting is missing")
    stored = MODEL.load(content, scope)["stream"]
    if not stored:
        return None
    window = stored["window"]
    new = factory.start(window.buffer.values[:0], stored["names"], stored["clock"].timed)
    fits = window.size == new.window.size and len(stored["space"].gain) == len(new.space.gain)
    require(fits, "the arrays do not fit the settings")
    scope.settings = scope.settings | {
        "last_row_time": stored["clock"].last_row_time,
        "n_open": window.n_open,
        "next_id": stored["tracker"].ids.next_id,
    }
    state = schema_of(type(new.engine)).load(stored["engine"], scope)
    if not isinstance(state, dict):  # An engine with no unsaved fields loads as an instance.
        state = vars(state)
    engine = new.engine.restored(state)
    of_fleet = stored.pop("fleet_engine")
    if of_fleet:
        require(FleetEngine.suits(new), "this algorithm has no excursions")
        engine = FleetEngine(inner=engine, space=stored["space"], **of_fleet)
    return replace(new, **stored | {"engine": engine})

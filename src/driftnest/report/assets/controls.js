// What the reader's clicks do.

const CARDS_AT_FIRST = 12;
const lastFrame = () => state.view.noise.length - 1;
let player = null;

function goTo(frame) {
  const { edges, times } = state.view;
  state.frame = byId("slider").value = frame;
  const time = times ? `, to ${String(times[frame]).replace(/T([\d:]+)(\.\d+)?Z/, " $1 UTC")}` : "";
  byId("moment").textContent = `Rows ${spelled(edges[frame])}–${spelled(edges[frame + 1] - 1)}${time}`;
  moveCursors();
  return drawMap();
}

function play(isOn) {
  clearInterval(player);
  player = isOn ? setInterval(() => (state.frame < lastFrame() ? goTo(state.frame + 1) : play(false)), 200) : null;
  byId("play").textContent = isOn ? "Pause" : "Play";
  if (isOn && state.frame === lastFrame()) goTo(0);
}

function pick(id, frame = state.frame) {
  play(false);
  state.picked = id;
  byId("unpick").hidden = id === null;
  byId("unpick").textContent = `Following cluster ${id} ✕`;
  showCards();
  return Promise.all([drawTimeline(), goTo(frame)]);
}

function goToEvent(event) {
  const frame = state.view.edges.slice(1).findIndex((stop) => stop > event.row);
  pick(event.kind === "merge" ? event.cluster : subjectOf(event), frame < 0 ? lastFrame() : frame);
  byId("map").scrollIntoView({ block: "nearest" });
}

function follow(id) {
  const counts = state.view.counts[state.view.ids.indexOf(id)];
  pick(id, counts[state.frame] ? state.frame : counts.indexOf(Math.max(...counts)));
  scrollTo({ top: 0 });
}

function showCards() {
  document.querySelectorAll(".cards").forEach((group, place) => {
    group.hidden = views[place] !== state.view;
    group.querySelectorAll("article").forEach((card, rank) => {
      const isPicked = Number(card.dataset.id) === state.picked;
      card.classList.toggle("picked", isPicked);
      card.hidden = !(state.showsAllCards || rank < CARDS_AT_FIRST || isPicked);
    });
  });
  byId("more-cards").hidden = state.showsAllCards || state.view.ids.length <= CARDS_AT_FIRST;
  byId("more-cards").textContent = `Show ${state.view.ids.length} clusters`;
}

function listEvents({ events, nEvents }) {
  const buttons = events.map((event) => {
    const button = document.createElement("button");
    button.textContent = `Row ${spelled(event.row)}: ${describe(event)}`;
    button.style.setProperty("--own", colorOf(subjectOf(event)));
    button.onclick = () => goToEvent(event);
    return button;
  });
  byId("events").replaceChildren(...buttons);
  byId("event-count").textContent =
    nEvents > events.length ? `${spelled(events.length)} of ${spelled(nEvents)}, for the largest clusters` : nEvents ? "" : "none";
}

function show(view) {
  state.view = view;
  ["across", "up"].forEach((side, place) => {
    byId(side).replaceChildren(...view.map.axes.map((axis) => new Option(axis.name)));
    byId(side).selectedIndex = place;
  });
  byId("links").parentElement.hidden = !view.map.sizes.some((sizes) => sizes[2]);
  byId("slider").max = lastFrame();
  byId("slider").disabled = byId("play").disabled = !lastFrame();
  listEvents(view);
  return Promise.all([pick(null, lastFrame()), drawTrends()]);
}

await show(views[0]);
byId("key").onchange = ({ target }) => show(views[target.selectedIndex]);
byId("play").onclick = () => play(player === null);
byId("slider").oninput = ({ target }) => (play(false), goTo(Number(target.value)));
byId("unpick").onclick = () => pick(null);
byId("lanes").onclick = () => ((state.showsAllLanes = !state.showsAllLanes), drawTimeline());
byId("more-cards").onclick = () => ((state.showsAllCards = true), showCards());
for (const id of ["across", "up", "rings", "links"]) byId(id).onchange = drawMap;
for (const card of document.querySelectorAll("article")) {
  card.onclick = () => follow(Number(card.dataset.id));
  card.onkeydown = ({ key }) => key === "Enter" && card.click();
}
byId("timeline").on("plotly_click", ({ points }) => goToEvent(state.view.events[points[0].customdata]));
byId("map").on("plotly_click", ({ points }) => pick(points[0].customdata < 0 ? null : points[0].customdata));
document.body.dataset.ready = "";

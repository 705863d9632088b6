// Going from one part of the page to another, and the start.

function showSection(id, isShown) {
  byId(id).hidden = document.querySelector(`nav [href="#${id}"]`).hidden = !isShown;
}

function drawAll() {
  listAlerts();
  listCards();
  listEvents();
  return Promise.all([showReadings(), showTimeline(), showMap()]);
}

async function show(view, isForced = false) {
  if (view === state.view && !isForced) return;
  Object.assign(state, { view, picked: null });
  byId("key").selectedIndex = views.indexOf(view);
  for (const tag of document.querySelectorAll(".of-key")) tag.textContent = view.key === null ? "" : ` of ${view.key}`;
  await drawAll();
}

async function goToKey(view) {
  await show(view);
  scrollToSection("clusters");
}

async function goToCluster(view, id) {
  if (!cardOf(view, id)) return;
  await show(view);
  state.picked = id;
  byId("search").value = "";
  listCards(id);
  scrollToSection(`cluster-${id}`);
}

if (isDated) {
  const extents = views.map(extentOf);
  const [first, last] = [Math.min(...extents.map((ends) => ends[0])), Math.max(...extents.map((ends) => ends[1]))];
  byId("period").textContent = `, ${showPlace(first)} to ${showPlace(last)} UTC`;
}
byId("trimmed").hidden = !data.isTrimmed;
startNames();
startAlerts();
startKeys();
await show(views[0], true);
startMap();
byId("search").oninput = byId("order").onchange = () => listCards();
byId("whole-run").onclick = () => (zoom(null), scrollToSection("readings"));
darkness.onchange = drawAll;
document.body.dataset.ready = "";

// Where the reader is. It lives in the address, so Back and Forward work, and a place can be shared.

import { cardOf, state } from "report/shared.js";
import { currentSpot } from "report/spot.js";

export function go(view, place) {
  const key = view.key === null ? {} : { key: view.key };
  history.replaceState(currentSpot(), "");
  history.pushState(null, "", `#${new URLSearchParams({ ...key, ...place })}`);
  dispatchEvent(new PopStateEvent("popstate"));
}

export const currentPlace = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function goToCluster(view, id) {
  if (cardOf(view, id)) go(view, { cluster: id });
}

export function leadToClusters(chart) {
  chart.on("plotly_click", ({ points }) => goToCluster(state.view, points[0].customdata));
}

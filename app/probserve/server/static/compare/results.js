// The rankings, of which one is shown, and the fit that is picked from it.

import { byId, element, listItems } from "../form.js";
import { showPlots } from "./plots.js";
import { askOf } from "./questions.js";
import { offer } from "./snippets.js";

const shown = byId("shown");
let rankings, choices, picture, picked;

export function showResults(reply, chosen, name) {
  [rankings, choices] = [reply.rankings, chosen];
  shown.replaceChildren(...rankings.map(({ title }) => new Option(title || "(no label)")));
  shown.parentElement.hidden = rankings.length < 2;
  byId("warnings").replaceChildren(...listItems(reply.warnings));
  offer(byId("download"), new File([reply.table], `${name.replace(/\.\w+$/, "")}-ranking.csv`));
  byId("results").hidden = false;
  showRanking();
  showPicture(reply.picture);
}

/** Its picture comes later. */
export function showRanking() {
  const { verdict, fits } = rankings[shown.selectedIndex];
  // The one that the verdict ends on: the first that the test lets stand, or else the best.
  const fitted = fits.filter(({ parameters }) => parameters);
  const first = fitted.find(({ isAccepted }) => isAccepted) ?? fitted[0];
  byId("verdict").textContent = verdict;
  byId("fits").replaceChildren(...fits.map((fit) => row(fit, fit === first)));
  picture = null;
  pick(first);
}

export function showPicture(drawn) {
  picture = drawn;
  showPlots(picture, picked?.cells.distribution);
}

function pick(fit) {
  picked = fit;
  showPicture(picture);
  askOf(fit, choices);
}

function row(fit, checked) {
  const { distribution, delta_aic, p_value, parameters } = fit.cells;
  const [disabled, onchange] = [!fit.parameters, () => pick(fit)];
  const radio = element("input", { type: "radio", name: "fit", checked, disabled, onchange });
  const name = distribution.split(/(?<=_)/).flatMap((word) => [word, element("wbr")]);
  return element(
    "tr",
    { className: fit.isRejected ? "rejected" : "" },
    element("th", { scope: "row" }, element("label", {}, radio, element("span", {}, ...name))),
    ...[delta_aic, p_value, parameters].map((text) => element("td", {}, text)),
  );
}

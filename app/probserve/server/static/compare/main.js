// The page for one's own data: from a table, through its columns, to its rankings.

import { byId, form, report } from "../form.js";
import { post, send } from "../service.js";
import { askAbout, choices, clearPickers, fillPickers, requireChoices } from "./pickers.js";
import { showPicture, showRanking, showResults } from "./results.js";
import { showSnippets } from "./snippets.js";
import { onTable } from "./sources.js";

const SAMPLE = { name: "latencies.csv", sample: "ms", groups: "service" };
const main = document.querySelector("main");
const { header, decimal, replicates } = form.elements;
let table; // a File
let running = new AbortController();
let again; // the last task

/** One task at a time: a new one cancels the last. */
async function perform(task) {
  running.abort();
  const { signal } = (running = new AbortController());
  again = task;
  report(null);
  showWaiting(true);
  let error = null;
  await task(signal).catch((failure) => (error = failure));
  if (signal.aborted) return;
  showWaiting(false);
  report(error && askAbout(error));
  if (error) byId("failure").scrollIntoView({ block: "nearest" });
}

function showWaiting(isWaiting) {
  if (document.activeElement === byId("cancel")) byId("compare").focus();
  main.ariaBusy = isWaiting;
  byId("waiting").hidden = !isWaiting;
}

function cancel() {
  if (byId("waiting").hidden) return;
  running.abort(); // which closes the connection, and so stops the server's work
  report({ message: "Cancelled.", mayPass: true });
  showWaiting(false);
}

/** Nothing on the page may outlast the table or the choices that it came from. */
function startOver() {
  running.abort();
  showWaiting(false);
  report(null);
  byId("results").hidden = true;
  showSnippets(table, choices());
}

const ask = (route, query, signal) =>
  post(`/compare/${route}?${new URLSearchParams(query)}`, table, signal);

function use(file) {
  table = file;
  byId("source").textContent = file ? `Using ${file.name}` : "";
}

function open(file) {
  use(file);
  clearPickers();
  startOver();
  if (file) perform(listColumns);
}

async function listColumns(signal) {
  const listing = await ask("columns", { header: header.value, decimal: decimal.value }, signal);
  // It is sent again for each picture, and the file on disk may change meanwhile.
  const bytes = await table.arrayBuffer();
  signal.throwIfAborted();
  table = new File([bytes], table.name);
  fillPickers(listing);
  showSnippets(table, choices());
}

async function compare(signal) {
  requireChoices();
  const query = choices();
  const reply = await withinTheLimit(query, signal);
  if ((query.replicates ?? "") !== replicates.value) {
    const test = Number(query.replicates) ? `has ${query.replicates} replicates` : "was skipped";
    const remedy = "The command below has no such limit: leave out its --replicates.";
    reply.warnings.unshift(`To keep within this server's limit, the test ${test}. ${remedy}`);
    replicates.value = query.replicates;
  }
  showSnippets(table, query);
  showResults(reply, query, table.name);
  byId("results").focus();
}

/** A server refuses too much work before it starts, so this lowers `query.replicates` to suit. */
async function withinTheLimit(query, signal) {
  const fewer = [...replicates.options].slice(replicates.selectedIndex + 1);
  for (;;) {
    try {
      return await ask("rankings/0", query, signal);
    } catch (error) {
      if (!error.detail?.includes("Lower replicates")) throw error;
      if (!fewer.length) throw new Error("The table is too large for this server. Run the command.");
      query.replicates = fewer.shift().value;
    }
  }
}

function showAnother({ target }) {
  showRanking();
  perform(async (signal) => {
    const untested = { ...choices(), replicates: 0 }; // the fits are the same, and far quicker
    showPicture((await ask(`rankings/${target.selectedIndex}`, untested, signal)).picture);
  });
}

onTable(open);
byId("key").oninput = () => again && perform(again);
byId("retry").onclick = () => perform(again);
byId("cancel").onclick = cancel;
byId("shown").onchange = showAnother;
byId("pickers").oninput = ({ target }) => {
  startOver();
  if (target === header || target === decimal) perform(listColumns);
};
byId("use-sample").onclick = () => {
  byId("pasted").value = "";
  open(null);
  perform(async (signal) => {
    use(new File([await send(`/static/${SAMPLE.name}`, { signal })], SAMPLE.name));
    await listColumns(signal);
    for (const name of ["sample", "groups"]) form.elements[name].value = SAMPLE[name];
    await compare(signal);
  });
};
form.onsubmit = (event) => {
  event.preventDefault();
  if (!byId("pickers").hidden) perform(compare);
};
addEventListener("keydown", ({ key }) => key === "Escape" && cancel());

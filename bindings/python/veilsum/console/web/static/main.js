// Signs in, and puts the console together.

import { call, hasToken, signIn, signOut } from "./api.js";
import { showBudget } from "./budget.js";
import { byId, fill } from "./dom.js";
import { problem } from "./problem.js";
import { SavedQueries, showExamples } from "./side/queries.js";
import { startSide } from "./side/side.js";
import { showTables } from "./side/tables.js";
import { Views } from "./side/views.js";
import { startTheme } from "./theme.js";
import { Workbench } from "./workbench.js";

function askForPassword(error) {
  const page = byId("sign-in");
  const form = page.querySelector("form");
  const report = (refusal) => fill(byId("sign-in-problem"), refusal && problem(refusal, { heading: null }));
  page.hidden = false;
  report(error);
  form.password.focus();
  form.onsubmit = async (event) => {
    event.preventDefault();
    report(null);
    try {
      await signIn(form.password.value);
      await start();
      page.remove();
    } catch (refusal) {
      report(refusal);
      form.password.select();
    }
  };
}

async function start() {
  const task = await call("task");
  showHeader(task);
  const workbench = new Workbench(task);
  const showTask = () => showTables(task, workbench);
  const reloadTask = async () => {
    Object.assign(task, await call("task"));
    showTask();
  };
  const views = new Views(task, workbench, reloadTask);
  const saved = new SavedQueries(workbench);
  byId("save").onclick = () => saved.save();
  byId("add-view").onclick = () => views.add();
  // A query may have met an amendment, and a scheduler may have refreshed a view.
  workbench.onAnswer = () => views.load();
  showTask();
  startSide();
  byId("console").hidden = false;
  views.load();
  saved.load();
  showExamples(workbench);
}

function showHeader(task) {
  document.title = `${task.name} · veilsum`;
  byId("task-name").textContent = task.name;
  const hiding = task.minStreams > 1 ? ` · groups of ${task.minStreams} or more` : "";
  byId("mode").textContent = task.epsilon ? `dp mode · ε ${task.epsilon} a period` : `exact mode${hiding}`;
  byId("budget").hidden = !task.epsilon;
  byId("budget").onclick = () => showBudget(task);
  byId("sign-out").onclick = signOut;
}

startTheme(byId("theme"));
if (hasToken()) start().catch(askForPassword);
else askForPassword();

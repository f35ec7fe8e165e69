// The query in the editor: its preview, its confirmation in dp mode, and its result.

import { call } from "./api.js";
import { openDialog } from "./dialog.js";
import { announce, byId, fill, html } from "./dom.js";
import { Editor } from "./editor/editor.js";
import { codeBlock } from "./editor/highlight.js";
import { counted } from "./format.js";
import { figure, previewOf } from "./preview.js";
import { problem } from "./problem.js";
import { resultOf } from "./result.js";

// Each preview is a line in the leader's audit log, so it waits for a pause in the typing.
const PAUSE_MILLISECONDS = 600;

export class Workbench {
  /** The name of the saved query that is open, if one is. */
  name = "";
  onAnswer = () => {};
  #task;
  #timer;
  #latestPreview = 0;
  #isRunning = false;
  #shownSql = null;

  constructor(task) {
    this.#task = task;
    this.editor = new Editor(task, { onChange: () => this.#changed(), onRun: () => this.run() });
    byId("epsilon-field").hidden = !task.epsilon;
    byId("request-field").hidden = task.exampleRequest === null;
    byId("epsilon").value = task.epsilon ? String(task.epsilon / 4) : "";
    byId("request").value = task.defaultRequest ?? "";
    byId("request").placeholder = task.exampleRequest ?? "";
    for (const input of [byId("epsilon"), byId("request")]) {
      input.oninput = () => this.#changed();
      input.onkeydown = (event) => void (event.key === "Enter" && this.run());
    }
    byId("run").onclick = () => this.run();
    fill(byId("result"), html("p", { class: "placeholder" }, "Run a query to see its table and its chart."));
    this.open(JSON.parse(sessionStorage.getItem("draft")) ?? { sql: "" });
  }

  get query() {
    return { sql: this.editor.text, epsilon: byId("epsilon").value, request: byId("request").value };
  }

  /** Puts a query in the editor. Any terms that it lacks stay as they are. */
  open({ name = "", sql, epsilon, request }) {
    this.name = name;
    if (epsilon) byId("epsilon").value = epsilon;
    if (request) byId("request").value = request;
    this.editor.text = sql;
    this.#changed(0);
  }

  /** An example has to run as it is, so it brings a request if there is none. */
  openExample({ sql }) {
    this.open({ sql, request: this.query.request || this.#task.exampleRequest });
  }

  run(query = this.query) {
    if (!query.sql.trim()) return;
    return this.#attempt(query, async () => {
      const { answer, proposal } = await call("run", query);
      if (answer) this.#show(answer, query);
      else this.#confirm(proposal, query);
    });
  }

  #confirm(proposal, query) {
    const { isFree, isRepeated, obstacle, ticket } = proposal;
    const confirm = {
      label: isFree ? "Run for free" : `Spend ε ${figure(proposal, "epsilon").value} and run`,
      deliberate: true,
      run: () => void this.#attempt(query, async () => this.#show(await call("confirm", { ticket }), query)),
    };
    const fresh = {
      label: "Pay for a new one…",
      style: "plain",
      deliberate: true,
      run: () => void this.run({ ...query, fresh: true }),
    };
    openDialog({
      title: obstacle ? "This query would be refused" : isFree ? "This query is free" : "Spend budget on this query?",
      body: [
        codeBlock(query.sql),
        this.#task.exampleRequest !== null && html("p", {}, `Its request is ${query.request}.`),
        previewOf(proposal, this.#task),
        !isFree &&
          !obstacle &&
          html("p", { class: "muted" }, "All analysts share the budget, and nothing is refunded."),
      ],
      actions: obstacle ? [] : isRepeated ? [fresh, confirm] : [confirm],
    });
  }

  async #attempt(query, work) {
    if (this.#isRunning) return;
    this.#setRunning(true);
    try {
      await work();
    } catch (error) {
      this.#shownSql = null;
      // A fresh answer that was paid for and lost comes back free, but only without `fresh`.
      fill(byId("result"), problem(error, { retry: () => this.run({ ...query, fresh: false }) }));
      revealResult();
      // The preview would only say the same again.
      this.#latestPreview++;
      clearTimeout(this.#timer);
      fill(byId("preview")).classList.remove("stale");
    } finally {
      this.#setRunning(false);
    }
  }

  #setRunning(isRunning) {
    this.#isRunning = isRunning;
    byId("run").ariaDisabled = byId("result").ariaBusy = String(isRunning);
  }

  #show(answer, query) {
    this.#shownSql = query.sql;
    fill(byId("result"), resultOf(answer, this.#task));
    revealResult();
    announce(`The result has ${counted(answer.count, "row")}.`);
    this.#changed(0);
    this.onAnswer();
  }

  #changed(delay = PAUSE_MILLISECONDS) {
    const query = this.query;
    const turn = ++this.#latestPreview;
    byId("result").classList.toggle("outdated", this.#shownSql !== null && this.#shownSql !== query.sql);
    byId("preview").classList.add("stale");
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#preview(query, turn), delay);
    sessionStorage.setItem("draft", JSON.stringify({ name: this.name, ...query }));
  }

  async #preview(query, turn) {
    let content = null;
    try {
      if (query.sql.trim()) content = previewOf(await call("preview", query), this.#task);
    } catch (error) {
      content = problem(error, { heading: "This would be refused", role: "status", retry: () => this.#changed(0) });
    }
    if (turn === this.#latestPreview) fill(byId("preview"), content).classList.remove("stale");
  }
}

/** On a phone, or under a long query, the result starts off the screen. */
function revealResult() {
  if (byId("result").getBoundingClientRect().top > 0.75 * innerHeight) byId("result").scrollIntoView();
}

// Views: listing and opening them, and the confirmations to add, refresh and drop one.

import { call } from "../api.js";
import { attempt, facts, field, openDialog } from "../dialog.js";
import { html } from "../dom.js";
import { codeBlock } from "../editor/highlight.js";
import { counted, sentence, wallClock, withWallClocks } from "../format.js";
import { section, setOpen, showSearchable, warning } from "./side.js";

export class Views {
  #task;
  #workbench;
  #reloadTask;
  /** What was typed for a view that is not added yet. */
  #draft = {};

  constructor(task, workbench, reloadTask) {
    this.#task = task;
    this.#workbench = workbench;
    this.#reloadTask = reloadTask;
  }

  async load() {
    try {
      const [{ views, notes }] = await Promise.all([call("views"), this.#reloadTask()]);
      showSearchable("views", (matches, isSearching) => {
        const found = views.filter(({ name }) => [name, ...this.#columnsOf(name)].some(matches));
        const hint = !isSearching && "None yet. A view keeps a query's rows, which are then free to read.";
        return [
          section(
            "Views",
            found.map((view) => this.#entry(view)),
            hint,
          ),
          notes.map(readable).map(warning),
        ];
      });
    } catch (error) {
      showSearchable("views", () => warning(sentence(error.message)));
    }
  }

  add() {
    const query = this.#workbench.query;
    const run = async (values) => {
      this.#draft = values;
      const proposal = await call("views/propose-add", { ...query, ...values });
      const { name, epsilon } = proposal.view;
      const effect = epsilon
        ? `Adding it spends nothing. Its refreshes then spend up to ε ${epsilon} of each period, whoever runs them.`
        : "Adding it seals nothing. Each refresh seals the rounds that it asks for.";
      this.#confirm(proposal, { title: `Add the view ${name}?`, effect, label: "Add view" }, ({ notes }) => {
        this.#draft = {};
        openDialog({
          title: `The view ${name} is added`,
          body: paragraphs(notes),
          actions: [{ label: "Refresh now…", run: () => this.#refresh(name) }],
          dismissal: "Close",
        });
      });
    };
    const body = [
      html(
        "p",
        { class: "muted" },
        "A view is a query that is grouped by a bucket of time. Each bucket is asked for once, and kept.",
      ),
      field(
        "Name",
        { name: "name", value: this.#draft.name, required: true, maxlength: 64 },
        "Lower-case letters, digits, _ and -.",
      ),
      field(
        "From",
        { name: "from", value: this.#draft.from, placeholder: "YYYY-MM-DD" },
        "If empty, the query's start, or else the latest complete bucket.",
      ),
      this.#task.epsilon && field("Epsilon for each period", { name: "epsilon", value: query.epsilon, required: true }),
    ];
    openDialog({ title: "Add as view", body, actions: [{ label: "Review", run }] });
  }

  #refresh(name) {
    return attempt(`Refresh ${name}`, async () => {
      const proposal = await call("views/propose-refresh", { name });
      const { epsilon } = proposal.view;
      const asks = "This asks for every complete bucket that the view lacks";
      const effect = epsilon
        ? `${asks}, and spends up to ε ${epsilon} of each period that they touch.`
        : `${asks}, and seals their rounds.`;
      const label = epsilon ? "Spend and refresh" : "Refresh";
      this.#confirm(proposal, { title: `Refresh the view ${name}?`, effect, label }, ({ buckets, notes }) =>
        openDialog({
          title: `The view ${name} has gained ${counted(buckets, "bucket")}`,
          body: paragraphs(notes),
          actions: [{ label: "Open", run: () => this.#open(name) }],
          dismissal: "Close",
        }),
      );
    });
  }

  #drop(name) {
    return attempt(`Drop ${name}`, async () => {
      const effect = `This deletes the view and its rows${this.#task.epsilon ? ", and refunds nothing" : ""}.`;
      const wording = { title: `Drop the view ${name}?`, effect, label: "Drop", style: "danger" };
      this.#confirm(await call("views/propose-drop", { name }), wording, () => {});
    });
  }

  #confirm({ view, notes, ticket }, { title, effect, label, style }, onDone) {
    // A refresh that fails may still have gained buckets.
    const run = async () => onDone(await call("confirm", { ticket }).finally(() => this.load()));
    const time = (iso) => iso && wallClock(iso);
    const summary = facts([
      ["From", time(view.from)],
      ["Has rows until", time(view.refreshed_until)],
      ["Ends", time(view.ends)],
      ["Request", view.request],
    ]);
    const body = [codeBlock(view.sql), summary, html("p", {}, effect), notes.map(readable).map(warning)];
    openDialog({ title, body, actions: [{ label, style, deliberate: true, run }] });
  }

  #open(name) {
    setOpen(false);
    this.#workbench.open({ sql: `SELECT * FROM ${this.#tableOf(name)?.sql ?? `"${name}"`}` });
    this.#workbench.run();
  }

  #entry({ name, buckets, refreshed_until: until }) {
    const action = (label, onclick) =>
      html("button", { class: "link", "aria-label": `${label} ${name}`, onclick }, label);
    return html(
      "li",
      { class: "column" },
      html(
        "div",
        { class: "line" },
        html("button", { class: "name", "aria-label": `Open ${name}`, onclick: () => this.#open(name) }, name),
        action("Refresh", () => this.#refresh(name)),
        action("Drop", () => this.#drop(name)),
      ),
      html(
        "p",
        { class: "muted" },
        until ? `${counted(buckets, "bucket")}, until ${wallClock(until)}` : "Not refreshed yet",
      ),
      html("p", { class: "muted" }, this.#columnsOf(name).join(", ")),
    );
  }

  #tableOf(name) {
    return this.#task.tables.find((table) => table.role === "view" && table.name === name);
  }

  #columnsOf(name) {
    return this.#tableOf(name)?.columns.map((column) => column.name) ?? [];
  }
}

function readable(note) {
  return sentence(withWallClocks(note));
}

function paragraphs(notes) {
  return notes.map((note) => html("p", {}, readable(note)));
}

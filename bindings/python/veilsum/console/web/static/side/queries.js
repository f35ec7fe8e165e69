// Saved queries and examples.

import { call } from "../api.js";
import { attempt, field, openDialog } from "../dialog.js";
import { announce, html } from "../dom.js";
import { codeBlock } from "../editor/highlight.js";
import { section, setOpen, showSearchable, warning } from "./side.js";

export function showExamples(workbench) {
  return attempt("Examples", async () => {
    const { examples } = await call("examples");
    const entry = (example) =>
      html(
        "li",
        { class: "line" },
        opener(example, () => workbench.openExample(example)),
      );
    showSearchable("examples", (matches) => section("Examples", found(examples, matches).map(entry)));
    if (workbench.query.sql === "") workbench.openExample(examples[0]);
  });
}

export class SavedQueries {
  #workbench;

  constructor(workbench) {
    this.#workbench = workbench;
  }

  load() {
    return attempt("Saved queries", async () => this.#show(await call("saved")));
  }

  save() {
    const query = this.#workbench.query;
    const put = async (name, replace) => {
      this.#show(await call("saved/put", { ...query, name, replace }));
      this.#workbench.name = name;
      announce(`Saved ${name}.`);
    };
    const run = async ({ name }) => {
      try {
        await put(name, name === this.#workbench.name);
      } catch (error) {
        if (error.kind !== "taken") throw error;
        const replace = { label: "Replace", style: "danger", deliberate: true, run: () => put(name, true) };
        openDialog({
          title: "Replace the saved query?",
          body: html("p", {}, `“${name}” is taken.`),
          actions: [replace],
        });
      }
    };
    const name = field("Name", { name: "name", value: this.#workbench.name, required: true, maxlength: 100 });
    openDialog({ title: "Save query", body: [name, codeBlock(query.sql)], actions: [{ label: "Save", run }] });
  }

  #delete({ name, sql }) {
    const run = async () => this.#show(await call("saved/delete", { name }));
    const actions = [{ label: "Delete", style: "danger", deliberate: true, run }];
    openDialog({ title: `Delete “${name}”?`, body: codeBlock(sql), actions });
  }

  #show({ queries, problems }) {
    const entry = (query) =>
      html(
        "li",
        { class: "line" },
        opener(query, () => this.#workbench.open(query)),
        html(
          "button",
          { class: "link", "aria-label": `Delete ${query.name}`, onclick: () => this.#delete(query) },
          "Delete",
        ),
      );
    showSearchable("saved", (matches, isSearching) => [
      section("Saved queries", found(queries, matches).map(entry), !isSearching && "None yet."),
      problems.map(warning),
    ]);
  }
}

function found(queries, matches) {
  return queries.filter(({ name, sql }) => matches(name) || matches(sql));
}

function opener({ name }, open) {
  const onclick = () => {
    setOpen(false);
    open();
  };
  return html("button", { class: "entry", onclick }, name);
}

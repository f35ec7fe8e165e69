// A refusal, with its cause and its fix.

import { html, prose } from "./dom.js";
import { sentence } from "./format.js";

const HEADINGS = {
  unavailable: "A server is down or busy",
  stopped: "The console has stopped",
  unconfirmed: "Not confirmed",
  bug: "Something went wrong",
};

/** With `retry`, a problem that may pass gets a button that calls it. */
export function problem(error, { heading = "Refused", retry, role = "alert" } = {}) {
  const mayPass = ["unavailable", "stopped", "unconfirmed"].includes(error.kind);
  return html(
    "div",
    { class: `problem ${mayPass ? "passing" : ""}`, role },
    html(
      "div",
      {},
      heading && html("h2", {}, HEADINGS[error.kind] ?? heading),
      html("p", { class: "cause" }, sentence(error.message)),
      error.fix && html("p", {}, html("b", {}, "Fix: "), prose(error.fix)),
      error.kind === "unavailable" && html("p", { class: "muted" }, "Views and your own tables still work."),
    ),
    mayPass && retry && html("button", { type: "button", onclick: retry }, "Try again"),
  );
}

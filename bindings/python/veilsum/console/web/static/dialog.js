// Modal dialogs.

import { fill, html } from "./dom.js";
import { problem } from "./problem.js";

/**
 * Each action has a `label`, and a `run` that gets the form's values. The dialog closes once that is done, unless it
 * throws. An action that is `deliberate` is never taken by pressing Enter in a field, nor given the first focus.
 */
export function openDialog({ title, body, actions = [], dismissal = actions.length ? "Cancel" : "Close" }) {
  const failure = html("div", {});
  const dismiss = html(
    "button",
    { type: "button", autofocus: actions.some((action) => action.deliberate), onclick: () => dialog.close() },
    dismissal,
  );
  const buttons = actions.map((action) =>
    html(
      "button",
      {
        type: action.deliberate ? "button" : "submit",
        class: action.style ?? "primary",
        onclick: (event) => {
          event.preventDefault();
          if (form.reportValidity()) take(action);
        },
      },
      action.label,
    ),
  );
  const form = html(
    "form",
    { onsubmit: (event) => event.preventDefault() },
    html("h2", {}, title),
    body,
    failure,
    html("div", { class: "actions" }, dismiss, buttons),
  );
  const dialog = html("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);

  async function take(action) {
    setBusy(true);
    try {
      await action.run(Object.fromEntries(new FormData(form)));
      dialog.close();
    } catch (error) {
      if (dialog.open && !action.deliberate) {
        fill(failure, problem(error, { heading: null }));
      } else {
        // A ticket works once, so there is nothing left to press here.
        dialog.close();
        openDialog({ title, body: problem(error) });
      }
    } finally {
      setBusy(false);
    }
  }

  function setBusy(isBusy) {
    form.ariaBusy = String(isBusy);
    for (const button of [dismiss, ...buttons]) button.disabled = isBusy;
  }

  document.body.append(dialog);
  dialog.showModal();
}

export function field(label, attributes, hint) {
  const input = html("input", { autocomplete: "off", spellcheck: "false", ...attributes });
  return html("label", { class: "field" }, label, input, hint && html("small", {}, hint));
}

/** Pairs of a term and its value. Those without a value are left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return html(
    "dl",
    { class: "facts" },
    given.map(([term, value]) => [html("dt", {}, term), html("dd", {}, value)]),
  );
}

/** Runs `work`, and shows any refusal in a dialog. */
export async function attempt(title, work) {
  try {
    await work();
  } catch (error) {
    openDialog({ title, body: problem(error) });
  }
}

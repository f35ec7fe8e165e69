// The side panel's sections, its search, and the button that opens it on a narrow screen.

import { byId, fill, html } from "../dom.js";

const drawers = new Map();

export function startSide() {
  byId("search").oninput = () => drawers.forEach((draw) => draw());
  byId("browse").onclick = () => setOpen(byId("browse").ariaExpanded !== "true");
}

export function setOpen(isOpen) {
  byId("browse").ariaExpanded = String(isOpen);
  byId("side").classList.toggle("open", isOpen);
  if (isOpen) scrollTo(0, 0);
}

/** Shows `content(matches, isSearching)` in the element, now and at each change of the search. */
export function showSearchable(id, content) {
  const draw = () => {
    const sought = byId("search").value.trim().toLowerCase();
    fill(
      byId(id),
      content((text) => text.toLowerCase().includes(sought), sought !== ""),
    );
    byId("no-match").textContent = byId("side").querySelector("section") ? "" : "Nothing matches.";
  };
  drawers.set(id, draw);
  draw();
}

/** Without items it shows `hint`, or nothing if that is false. */
export function section(title, items, hint) {
  if (items.length === 0 && !hint) return null;
  const content = items.length ? html("ul", {}, items) : html("p", { class: "muted" }, hint);
  return html("section", {}, html("h2", {}, title), content);
}

export function warning(text) {
  return html("p", { class: "remark warning" }, text);
}

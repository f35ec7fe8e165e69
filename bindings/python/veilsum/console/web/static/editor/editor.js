// A textarea with clear text, over a coloured copy. The browser does the editing, undo and accessibility.

import { byId, fill, html } from "../dom.js";
import { completions } from "./completion.js";
import { MAX_ANALYSED, highlighted } from "./highlight.js";

export class Editor {
  #input = byId("sql");
  #copy = byId("highlight");
  #list = byId("completions");
  #task;
  #offer = null;
  #chosen = 0;

  constructor(task, { onChange, onRun }) {
    this.#task = task;
    this.#input.addEventListener("input", (event) => {
      this.#paint();
      const isTyping = event.inputType === "insertText" || (this.#offer && event.inputType === "deleteContentBackward");
      if (isTyping) this.#suggest(false);
      else this.#close();
      onChange();
    });
    this.#input.addEventListener("keydown", (event) => {
      if (!event.isComposing && this.#handle(event, onRun)) event.preventDefault();
    });
    for (const type of ["blur", "pointerdown"]) this.#input.addEventListener(type, () => this.#close());
    // The textarea keeps the focus while an option is clicked.
    this.#list.addEventListener("mousedown", (event) => event.preventDefault());
  }

  get text() {
    return this.#input.value;
  }

  /** Undo brings back any text that was there. */
  set text(sql) {
    if (this.text) this.insert(sql, 0, this.text.length);
    else this.#input.value = sql;
    this.#paint();
  }

  insert(text, start = this.#input.selectionStart, end = this.#input.selectionEnd) {
    this.#input.focus();
    this.#input.setSelectionRange(start, end);
    // This command is deprecated, but it is the only way to edit that undo knows of.
    if (document.activeElement !== this.#input || !document.execCommand("insertText", false, text)) {
      this.#input.setRangeText(text, start, end, "end");
      this.#input.dispatchEvent(new Event("input"));
    }
    this.#close();
  }

  #paint() {
    // A last line that is empty would have no height.
    fill(this.#copy, highlighted(this.text), "\n");
  }

  /** Whether the key was for the editor. Tab leaves it, unless there is a completion to take. */
  #handle({ key, ctrlKey, metaKey, shiftKey }, onRun) {
    if (key === "Enter" && (ctrlKey || metaKey)) {
      this.#close();
      onRun();
    } else if (key === " " && ctrlKey) {
      this.#suggest(true);
    } else if (!this.#offer) {
      return false;
    } else if (key === "ArrowDown" || key === "ArrowUp") {
      const count = this.#offer.options.length;
      this.#choose((this.#chosen + (key === "ArrowDown" ? 1 : count - 1)) % count);
    } else if ((key === "Tab" || key === "Enter") && !shiftKey) {
      this.#accept(this.#chosen);
    } else {
      if (["Escape", "ArrowLeft", "ArrowRight", "Home", "End"].includes(key)) this.#close();
      return key === "Escape";
    }
    return true;
  }

  #suggest(isAsked) {
    if (this.text.length > MAX_ANALYSED) return this.#close();
    const offer = completions(this.text, this.#input.selectionStart, this.#task, isAsked);
    if (offer.options.length === 0) return this.#close();
    this.#offer = offer;
    const option = ({ label, kind }, place) =>
      html(
        "li",
        { id: `completion-${place}`, role: "option", onclick: () => this.#accept(place) },
        html("span", {}, label),
        html("small", {}, kind),
      );
    fill(this.#list, offer.options.map(option)).hidden = false;
    const { left, bottom } = this.#boxOf(Math.max(0, Math.min(offer.start, this.text.length - 1)));
    this.#list.style.left = `${Math.max(0, Math.min(left - 8, innerWidth - this.#list.offsetWidth - 8))}px`;
    this.#list.style.top = `${bottom + 4}px`;
    this.#choose(0);
  }

  /** Where a character is on the screen. */
  #boxOf(offset) {
    const walker = document.createTreeWalker(this.#copy, NodeFilter.SHOW_TEXT);
    while (walker.nextNode() && offset >= walker.currentNode.length) offset -= walker.currentNode.length;
    const range = new Range();
    range.setStart(walker.currentNode, offset);
    range.setEnd(walker.currentNode, offset + 1);
    return range.getBoundingClientRect();
  }

  #choose(chosen) {
    this.#chosen = chosen;
    for (const [place, item] of [...this.#list.children].entries()) item.ariaSelected = String(place === chosen);
    this.#list.children[chosen].scrollIntoView({ block: "nearest" });
    this.#input.setAttribute("aria-activedescendant", `completion-${chosen}`);
  }

  #accept(place) {
    const { options, start, end } = this.#offer;
    const { text } = options[place];
    this.insert(this.text[end] === "(" ? text.replace(/\($/, "") : text, start, end);
  }

  #close() {
    this.#offer = null;
    this.#list.hidden = true;
    this.#input.removeAttribute("aria-activedescendant");
  }
}

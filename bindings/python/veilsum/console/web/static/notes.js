// An answer's notes, with plain words for what is hidden, held or noisy.

import { html, prose } from "./dom.js";
import { brief, sentence, withWallClocks } from "./format.js";

const TOPICS = {
  held: {
    heading: "Held readings",
    lead: "This answer leaves out changes that came after these rounds were first asked for.",
  },
  hidden: {
    heading: "Hidden groups",
    lead: "A missing row or a NULL may stand for a few streams, and does not mean zero.",
  },
  faint: { heading: "NULL values" },
  noise: { heading: "Noise" },
  spent: { heading: "Budget" },
  sealed: { heading: "Sealed rounds" },
  other: { heading: "Notes" },
};

/** Why a total of this answer may be NULL, if its notes say. */
export function reasonForNull(notes) {
  const reasons = notes.filter((note) => ["hidden", "faint"].includes(note.topic));
  return reasons.map((note) => sentence(note.text)).join(" ");
}

export function notesOf(notes) {
  const entries = Object.entries(TOPICS).map(([topic, { heading, lead }]) => {
    const own = notes.filter((note) => (note.topic in TOPICS ? note.topic : "other") === topic);
    const text = own.map((note) =>
      sentence(withWallClocks(note.text).replace(/[\d.]+(?= left$)/, (left) => brief(left))),
    );
    const words = [lead ?? [], text].flat().join(" ");
    return own.length > 0 && html("div", { class: topic }, html("dt", {}, heading), html("dd", {}, prose(words)));
  });
  return notes.length > 0 && html("dl", { class: "notes" }, entries);
}

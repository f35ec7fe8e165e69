// Draws the page. Everything goes in as text, and never as HTML.

const SHOWN_REQUESTS = 6;

const PHASES = {
  new: "Not taking part",
  "needs-voucher": "Getting a voucher",
  enrolling: "Enrolling",
  reporting: "Taking part",
  withdrawing: "Withdrawing",
  withdrawn: "Withdrawn",
  erasing: "Erasing",
  erased: "Erased",
};

const REQUESTS = {
  voucher: ["Voucher request", "Your public key, to the app's own back end."],
  "check-in": ["Check-in", "Your id, to ask what the servers hold."],
  enrolment: ["Enrolment", "A key for each server. Neither key alone shows your age."],
  upload: ["Report", "Encrypted minutes for every activity, with a proof."],
  withdrawal: ["Withdrawal", "The round from which you no longer count."],
  erasure: ["Erasure", "Your request that both servers delete what you sent."],
};

const element = (id) => document.getElementById(id);
const clock = (date) => date.toLocaleTimeString([], { hourCycle: "h23" });

function fill(template, texts) {
  const copy = element(template).content.cloneNode(true);
  for (const [selector, text] of Object.entries(texts)) copy.querySelector(selector).textContent = text;
  return copy;
}

function showMessage(id, text) {
  Object.assign(element(id), { textContent: text ?? "", hidden: !text });
}

export function isTakingPart(phase) {
  return ["needs-voucher", "enrolling", "reporting"].includes(phase);
}

export function showError(error) {
  showMessage("error", error?.message);
}

export function showStatus({ phase, stream, waiting, nextReport, problem }) {
  const isActive = isTakingPart(phase);
  element("join").hidden = isActive || phase === "erasing";
  element("add").hidden = !isActive;
  element("leave").hidden = ["new", "erasing", "erased"].includes(phase);
  element("withdraw").disabled = !isActive;
  element("phase").textContent = PHASES[phase];
  element("stream").textContent = stream ?? "None";
  element("waiting").textContent = waiting;
  element("next").textContent = nextReport ? clock(nextReport) : "None";
  const offline = "The servers are out of reach. Everything waits here, and goes when they are back.";
  showMessage("problem", problem?.isTemporary ? offline : problem?.message);
}

export function showDiary({ age, entries }) {
  element("age").textContent = age ? `Age ${age}` : "";
  const draw = ({ activity, minutes, note }) =>
    fill("entry", { strong: activity, ".note": note, ".amount": `${minutes} min` });
  element("diary").replaceChildren(...entries.map(draw));
}

export function showRequest(purpose, hex) {
  const [title, note] = REQUESTS[purpose];
  const amount = `${(hex.length / 2).toLocaleString()} bytes at ${clock(new Date())}`;
  // Requests start alike, so the preview is of the end.
  const texts = { strong: title, ".note": note, ".amount": amount, code: hex.slice(-96), ".whole": hex };
  element("requests").prepend(fill("request", texts));
  element("requests").children[SHOWN_REQUESTS]?.remove();
}

/** Runs `action` when a form is sent, with its fields, or when a button is pressed. */
export function onAction(id, action) {
  const isForm = element(id) instanceof HTMLFormElement;
  element(id).addEventListener(isForm ? "submit" : "click", (event) => {
    event.preventDefault();
    showError(undefined);
    const fields = isForm ? Object.fromEntries(new FormData(element(id))) : {};
    if (fields.note) element(id).elements.note.value = "";
    action(fields).catch(showError);
  });
}

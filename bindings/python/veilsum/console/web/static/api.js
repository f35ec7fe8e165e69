// Calls to the console's command. The token is in sessionStorage, which, unlike a cookie, no other port can read.

export class Refusal extends Error {
  constructor({ kind, cause, fix }) {
    super(cause);
    Object.assign(this, { kind, fix });
  }
}

export const hasToken = () => sessionStorage.getItem("token") !== null;

export async function signIn(password) {
  sessionStorage.setItem("token", (await call("sign-in", { password })).token);
}

export async function signOut() {
  try {
    await call("sign-out");
  } finally {
    sessionStorage.clear();
    location.reload();
  }
}

export async function call(name, fields = {}) {
  return (await post(name, fields)).json();
}

export async function download(name, fields, fileName) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await post(name, fields)).blob());
  link.download = fileName;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

async function post(name, fields) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const response = await fetch(`api/${name}`, { method: "POST", headers, body: JSON.stringify(fields) }).catch(() => {
    const fix = "start `python -m veilsum.console` again";
    throw new Refusal({ kind: "stopped", cause: "the console's command does not answer", fix });
  });
  if (response.ok) return response;
  const refusal = new Refusal(await response.json());
  if (refusal.kind === "signed-out" && name !== "sign-in") {
    sessionStorage.removeItem("token");
    location.reload();
  }
  throw refusal;
}

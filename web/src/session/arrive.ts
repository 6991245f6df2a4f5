import { messageOf } from "../api/clients";
import { BASE } from "../paths";
import { authorization, keepHeader, keepOidc, refuse } from "./credentials";

const codeOfLink = () => new URLSearchParams(location.hash.slice(1)).get("code");

async function redeem(code: string) {
  history.replaceState(null, "", location.pathname + location.search);
  const reply = await fetch(`${BASE}/api/session`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ code }),
  });
  if (reply.ok) {
    const session = (await reply.json()) as { authorization: string; lasting: boolean };
    keepHeader(session.authorization, session.lasting);
  } else if (!(await authorization())) {
    // Somebody who is signed in may well click an old link again.
    const { message } = (await reply.json()) as { message?: string };
    throw new Error(message ?? "the link is no longer good");
  }
}

async function finishOidc() {
  const answer = location.href;
  history.replaceState(null, "", `${BASE}/`);
  const { returnFromProvider } = await import("./oidc");
  history.replaceState(null, "", await returnFromProvider(answer));
  keepOidc();
}

/** Signs in with what the address carries: a link's code, or an OpenID provider's answer. */
export async function arrive() {
  // A new link in an open tab differs only in its fragment, which loads nothing.
  addEventListener("hashchange", () => {
    if (codeOfLink()) location.reload();
  });
  try {
    const code = codeOfLink();
    if (code) await redeem(code);
    else if (location.pathname === `${BASE}/oidc`) await finishOidc();
  } catch (error) {
    refuse(`Could not sign in: ${messageOf(error)}`);
  }
}

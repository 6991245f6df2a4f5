// What the page sends as its Authorization header, and where that is kept.

import { Store } from "../store";

const HEADER_KEY = "lookout.authorization";
const OIDC_KEY = "lookout.oidc";

/** Set while the user has to sign in. The reason may be empty. */
export const refusal = new Store<{ reason: string } | undefined>(undefined);

export function refuse(reason: string) {
  if (!refusal.get()) refusal.set({ reason });
}

/** Empty if there is none, which a daemon that allows anonymous users accepts. */
export async function authorization(): Promise<string> {
  if (sessionStorage.getItem(OIDC_KEY)) {
    const token = await (await import("./oidc")).idToken();
    return token ? `Bearer ${token}` : "";
  }
  return sessionStorage.getItem(HEADER_KEY) ?? localStorage.getItem(HEADER_KEY) ?? "";
}

/** A lasting header serves every tab, and others only this one. */
export function keepHeader(header: string, lasting: boolean) {
  sessionStorage.removeItem(OIDC_KEY);
  sessionStorage.removeItem(HEADER_KEY);
  (lasting ? localStorage : sessionStorage).setItem(HEADER_KEY, header);
  refusal.set(undefined);
}

export function keepOidc() {
  sessionStorage.setItem(OIDC_KEY, "true");
}

export function signOut() {
  // Only a link's sign-in lasts, and the daemon must forget it too.
  const lasting = localStorage.getItem(HEADER_KEY);
  if (lasting) {
    const request = { method: "DELETE", headers: { Authorization: lasting }, keepalive: true };
    fetch("/lookout/api/session", request).catch(() =>
      refusal.set({ reason: "the daemon could not be told; run `armadactl lookout --sign-out`" }),
    );
  }
  localStorage.removeItem(HEADER_KEY);
  sessionStorage.clear(); // The provider's tokens are there too.
  refuse("");
}

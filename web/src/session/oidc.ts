// Signing in at an OpenID provider: the authorization code flow, with PKCE.

import { ErrorResponse, UserManager, WebStorageStateStore } from "oidc-client-ts";

import { BASE } from "../paths";
import { fetchConfig } from "./config";

const RENEW_BEFORE_S = 30;

let manager: UserManager | undefined;
let renewal: Promise<string | undefined> | undefined;

async function getManager(): Promise<UserManager> {
  if (manager) return manager;
  const { oidc } = await fetchConfig();
  if (!oidc) throw new Error("the daemon has no OpenID provider");
  manager ??= new UserManager({
    authority: oidc.providerUrl,
    client_id: oidc.clientId,
    redirect_uri: `${location.origin}${BASE}/oidc`,
    scope: [...new Set(["openid", ...oidc.scopes])].join(" "),
    // The standard grants offline_access only with consent.
    prompt: oidc.scopes.includes("offline_access") ? "consent" : undefined,
    stateStore: new WebStorageStateStore({ store: sessionStorage }),
    // It would go by the access token's life, and fall back on a frame, which the page may not have.
    automaticSilentRenew: false,
    requestTimeoutInSeconds: 10,
  });
  return manager;
}

export async function leaveForProvider() {
  await (await getManager()).signinRedirect({ state: location.pathname + location.search });
}

/** Takes the provider's answer from `url`. Returns the address that the user left from. */
export async function returnFromProvider(url: string): Promise<string> {
  const { state } = await (await getManager()).signinRedirectCallback(url);
  return typeof state === "string" && state.startsWith(`${BASE}/`) ? state : `${BASE}/`;
}

/** Renewed first, if it is about to expire. One that cannot be is left for the daemon to refuse. */
export async function idToken(): Promise<string | undefined> {
  const users = await getManager();
  const user = await users.getUser();
  if (!user?.refresh_token) return user?.id_token;
  const left = user.profile.exp - Date.now() / 1000;
  if (left > Math.min(RENEW_BEFORE_S, (user.profile.exp - user.profile.iat) / 2)) {
    return user.id_token;
  }
  // Calls share one renewal, since a refresh token may be good for one use.
  renewal ??= users
    .signinSilent()
    .then(
      (renewed) => renewed?.id_token,
      (error: unknown) => {
        // A provider that is out of reach may come back, so that is no cause to sign out.
        if (left <= 0 && !(error instanceof ErrorResponse)) throw error;
        return user.id_token;
      },
    )
    .finally(() => (renewal = undefined));
  return renewal;
}

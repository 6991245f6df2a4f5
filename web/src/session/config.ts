import { BASE } from "../paths";

/** The ways to sign in that the daemon offers. */
interface SignInConfig {
  anonymous: boolean;
  password: boolean;
  token: boolean;
  oidc: { providerUrl: string; clientId: string; scopes: string[] } | null;
}

export async function fetchConfig(): Promise<SignInConfig> {
  const reply = await fetch(`${BASE}/api/config`);
  if (!reply.ok) throw new Error(`the daemon answered with HTTP status ${reply.status}`);
  return (await reply.json()) as SignInConfig;
}

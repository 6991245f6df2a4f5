// The OpenID provider of tests/compat/oidc, with a client for the page.

import { spawn } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { copyFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { REPO } from "../tools/Daemon";

export async function startProvider(folder: string, redirectUri: string, tokenSeconds: number) {
  const packages = process.env.ARMADA_NODE_PACKAGES;
  if (!packages) throw new Error("ARMADA_NODE_PACKAGES is not set; run scripts/test --web");
  // Node looks for packages beside the script.
  const script = join(folder, "provider.mjs");
  copyFileSync(join(REPO, "tests/compat/oidc/provider.mjs"), script);
  symlinkSync(packages, join(folder, "node_modules"));

  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const client = {
    client_id: "lookout",
    token_endpoint_auth_method: "none",
    grant_types: ["authorization_code", "refresh_token"],
    redirect_uris: [redirectUri],
  };
  const configuration = {
    audience: "lookout",
    tokenSeconds,
    ttl: { IdToken: tokenSeconds },
    jwks: { keys: [privateKey.export({ format: "jwk" })] },
    features: {},
    clients: [client],
  };
  const provider = spawn(process.execPath, [script, JSON.stringify(configuration)], {
    stdio: ["ignore", "pipe", "ignore"],
  });
  for await (const line of createInterface(provider.stdout)) {
    if (!line.startsWith("serving ")) continue;
    return { issuer: line.slice("serving ".length), stop: () => provider.kill() };
  }
  throw new Error("the provider did not start");
}

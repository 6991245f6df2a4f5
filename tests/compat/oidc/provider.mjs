// Serves oidc-provider on a loopback port, and prints its address. The argument is its
// configuration in JSON; what JSON cannot express is added here.

import { once } from "node:events";
import { createServer } from "node:http";

import Provider, { errors } from "oidc-provider";

const { audience, passwords, tokenSeconds, ...configuration } = JSON.parse(process.argv.at(-1));

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;

// Access tokens are opaque unless they are for a resource.
const resource = { audience, scope: "", accessTokenFormat: "jwt", accessTokenTTL: tokenSeconds };
configuration.features.resourceIndicators = {
  defaultResource: () => "urn:armada",
  useGrantedResource: () => true,
  getResourceServerInfo: () => resource,
};
// A page may call it from where its client is redirected to.
configuration.clientBasedCORS = (_, origin, client) =>
  client.redirectUris.some((uri) => uri.startsWith(`${origin}/`));
const provider = new Provider(issuer, configuration);

// The provider has no password grant of its own, but authenticates the client and signs the token.
async function passwordGrant(context) {
  const { client, params } = context.oidc;
  if (passwords[params.username] !== params.password) throw new errors.InvalidGrant();
  const token = new provider.AccessToken({ accountId: params.username, client });
  token.resourceServer = new provider.ResourceServer("urn:armada", resource);
  context.body = { access_token: await token.save(), token_type: "Bearer" };
}
provider.registerGrantType("password", passwordGrant, ["username", "password", "scope"]);

server.on("request", provider.callback());
console.log(`serving ${issuer}`);

import { createHash } from "node:crypto";

import { type Daemon, freePort } from "../tools/Daemon";
import { button, expect, names, test } from "./fixtures";
import { startProvider } from "./provider";

const WATCHERS = { watch_all_events: ["everyone"] };

async function serve(daemon: Daemon, port: number, settings: object) {
  daemon.configure({ server: { httpListen: `127.0.0.1:${port}` }, ...settings });
  await daemon.submit("--name secret", "true");
}

test("a link signs in once, and leaves the address", async ({ daemon, page }) => {
  await daemon.submit("--name secret", "true");
  const link = await daemon.ctl("lookout");
  await page.goto(link);
  await expect(names(page)).toHaveText(["secret"]);
  await expect(page).toHaveURL(link.replace(/#.*/, ""));

  await button(page, "Settings").click();
  await button(page, "Sign out").click();
  await page.reload();
  await expect(page.getByText("Run armadactl lookout in a terminal")).toBeVisible();
  await page.goto(link);
  await expect(page.getByRole("alert")).toContainText("Could not sign in");
  await page.goto(await daemon.ctl("lookout"));
  await expect(names(page)).toHaveText(["secret"]);
});

test("signs in by password or token, with that user's rights", async ({ daemon, page }) => {
  const port = await freePort();
  const passwordHash = await daemon.run("armadad", ["hash-password"], "pass wörd\n");
  const tokenSha256 = createHash("sha256").update("a-token-of-the-builder").digest("hex");
  await serve(daemon, port, {
    auth: {
      basicAuth: { users: { watcher: { passwordHash, groups: ["watchers"] } } },
      tokenAuth: { users: { builder: { tokenSha256 } } },
      permissionGroupMapping: { watch_all_events: ["watchers"] },
    },
  });
  const address = `http://127.0.0.1:${port}/lookout/?q=sec`;
  await page.goto(address);
  await page.getByLabel("Token").fill("wrong");
  await button(page, "Sign in with a token").click();
  await expect(page.getByRole("alert")).toBeVisible();

  await page.getByLabel("User").fill("watcher");
  await page.getByLabel("Password").fill("pass wörd");
  await button(page, "Sign in with a password").click();
  await expect(names(page)).toHaveText(["secret"]);
  await expect(page).toHaveURL(address);
  await button(page, "Rerun").click();
  await button(page, "Rerun 1 job").click();
  await expect(page.getByRole("status")).toHaveText("Queued 0 jobs. It failed for 1.");
  await button(page, "Close").click();

  await button(page, "Settings").click();
  await button(page, "Sign out").click();
  await page.getByLabel("Token").fill("a-token-of-the-builder");
  await button(page, "Sign in with a token").click();
  await expect(page.getByText("No job passes these filters")).toBeVisible();
  await page.getByRole("link", { name: "Cluster" }).click();
  await expect(page.getByText("You may not see the cluster")).toBeVisible();
});

test("signs in at an OpenID provider, and renews its token", async ({ daemon, page, trusted }) => {
  const port = await freePort();
  const site = `http://127.0.0.1:${port}/lookout`;
  const { issuer, stop } = await startProvider(daemon.folder, `${site}/oidc`, 8);
  trusted.push(issuer);
  try {
    await serve(daemon, port, {
      auth: {
        openIdAuth: { providerUrl: issuer, clientId: "lookout" },
        permissionGroupMapping: WATCHERS,
      },
      lookout: { openId: { scopes: ["openid", "offline_access"] } },
    });
    const tokens = new Set<string>();
    page.on("response", (response) => {
      const { authorization } = response.request().headers();
      if (authorization && response.ok()) tokens.add(authorization);
    });

    await page.goto(`${site}/?q=sec`);
    await button(page, "Sign in with 127.0.0.1").click();
    await page.locator("[name=login]").fill("operator");
    await page.locator("[name=password]").fill("any");
    await button(page, "Sign-in").click();
    await button(page, "Continue").click();
    await expect(names(page)).toHaveText(["secret"]);
    await expect(page).toHaveURL(`${site}/?q=sec`);
    await expect(button(page, "Settings")).toHaveText("operator");

    await expect.poll(() => tokens.size).toBeGreaterThan(1);
    await daemon.submit("--name second", "true");
    await expect(names(page)).toHaveText(["second", "secret"]);
  } finally {
    stop();
  }
});

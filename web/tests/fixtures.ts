import { test as base, expect, type Page } from "@playwright/test";

import { Daemon, freePort } from "../tools/Daemon";

interface Fixtures {
  daemon: Daemon;
  /** Origins that the page may ask, beside its own. */
  trusted: string[];
  /** Signs in by a link of `armadactl lookout`, and goes to a path below /lookout. */
  visit: (path?: string) => Promise<void>;
}

export const test = base.extend<Fixtures>({
  // eslint-disable-next-line no-empty-pattern
  daemon: async ({}, use) => {
    const daemon = new Daemon();
    daemon.configure({ node: { cpus: 4 }, lookout: { port: await freePort() } });
    await use(daemon);
    await daemon.remove();
  },

  // eslint-disable-next-line no-empty-pattern
  trusted: ({}, use) => use([]),

  // Every test also proves that the page throws nothing, keeps to its policy, and asks no other site.
  page: async ({ page, trusted }, use) => {
    const faults: string[] = [];
    const isOurs = () => new URL(page.url()).pathname.startsWith("/lookout");
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("request", (request) => {
      const { origin } = new URL(request.url());
      const allowed = [new URL(page.url()).origin, ...trusted];
      if (isOurs() && !request.isNavigationRequest() && !allowed.includes(origin)) {
        faults.push(`asked for ${request.url()}`);
      }
    });
    await page.exposeFunction("reportViolation", (what: string) => faults.push(what));
    await page.addInitScript(`addEventListener("securitypolicyviolation", (event) =>
      reportViolation(event.violatedDirective + " refused " + event.blockedURI))`);
    await use(page);
    expect(faults).toEqual([]);
  },

  visit: async ({ daemon, page }, use) => {
    await use(async (path = "/") => {
      const link = await daemon.ctl("lookout");
      await page.goto(link.replace("/#", `${path}#`));
    });
  },
});

export const button = (page: Page, name: string | RegExp) =>
  page.getByRole("button", { name, exact: true });

/** The names in the table of jobs. */
export const names = (page: Page) =>
  page.getByRole("table", { name: "Jobs", exact: true }).locator("td.name a");

export { expect };

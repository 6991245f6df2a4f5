import { join } from "node:path";

import { chromium } from "@playwright/test";

import { launchOptions } from "./chromium";

const SCREENS = { laptop: { width: 1366, height: 768 }, phone: { width: 390, height: 844 } };

/** A path below /lookout, and the buttons to press there. */
export type Scene = [path: string, ...buttons: string[]];

/** Writes NAME-SCREEN-THEME.png for each scene. */
export async function takeScreenshots(link: string, scenes: Record<string, Scene>, folder: string) {
  const browser = await chromium.launch(launchOptions);
  try {
    const page = await browser.newPage();
    await page.goto(link);
    await page.getByRole("searchbox").waitFor();
    for (const [name, [path, ...buttons]] of Object.entries(scenes)) {
      await page.setViewportSize(SCREENS.laptop);
      await page.goto(link.replace(/\/#.*/, path));
      for (const label of buttons) {
        await page
          .getByRole("button", { name: new RegExp(`^${label}`) })
          .first()
          .click();
      }
      await page.waitForTimeout(2000); // A live page is never done loading.
      for (const [screen, size] of Object.entries(SCREENS)) {
        await page.setViewportSize(size);
        for (const colorScheme of ["light", "dark"] as const) {
          await page.emulateMedia({ colorScheme });
          await page.screenshot({ path: join(folder, `${name}-${screen}-${colorScheme}.png`) });
        }
      }
    }
  } finally {
    await browser.close();
  }
}

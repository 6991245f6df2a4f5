import { defineConfig } from "@playwright/test";

import { launchOptions } from "./tools/chromium";

export default defineConfig({
  testDir: "tests",
  fullyParallel: true,
  forbidOnly: true,
  workers: "100%",
  reporter: "list",
  timeout: 90_000,
  expect: { timeout: 20_000 },
  use: { launchOptions, viewport: { width: 1366, height: 768 }, screenshot: "only-on-failure" },
});

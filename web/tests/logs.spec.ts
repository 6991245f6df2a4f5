import { readFile } from "node:fs/promises";

import type { Page } from "@playwright/test";

import { gate } from "../tools/Daemon";
import { button, expect, test } from "./fixtures";

const lines = (page: Page) => page.getByRole("log").locator(".line");

async function download(page: Page, stream: string): Promise<string> {
  await button(page, "Download").click();
  const [file] = await Promise.all([
    page.waitForEvent("download"),
    button(page, `All of ${stream}`).click(),
  ]);
  return readFile(await file.path(), "utf8");
}

test("follows a log in colour, with stderr apart", async ({ daemon, page, visit }) => {
  const [id] = await daemon.submit(
    "--name talk",
    String.raw`printf '\033[31mred\nstill\033[0m plain\n10%%\r'; ${gate("more")}
      printf '100%%\n'; echo trouble >&2`,
  );
  await visit(`/jobs/${id}?tab=log`);
  await expect(lines(page)).toHaveText(["red", "still plain", "10%"]);
  await expect(page.getByText("still")).toHaveCSS("color", "rgb(196, 43, 43)");
  await expect(page.getByText("Following")).toBeVisible();

  daemon.open("more");
  await expect(lines(page)).toHaveText(["red", "still plain", "100%", "trouble"]);
  await expect(page.getByText("Ended")).toBeVisible();
  await button(page, "stderr").click();
  await expect(lines(page)).toHaveText(["trouble"]);
  expect(await download(page, "stderr")).toBe("trouble\n");
});

test("opens a long log at its end, searches it, and downloads all", async ({
  daemon,
  page,
  visit,
}) => {
  const [id] = await daemon.submit("--name count", "seq 1000000");
  await daemon.wait(id);
  await visit(`/jobs/${id}?tab=log`);
  await expect(page.getByRole("log").getByText("1000000")).toBeInViewport();
  await expect(page.getByText(/Only the last 149,\d+ lines/)).toBeVisible();
  expect(await lines(page).count()).toBeLessThan(200);

  await page.getByRole("searchbox").fill("87654");
  await page.keyboard.press("Enter");
  await expect(page.getByText("1 of 12 lines")).toBeVisible();
  await expect(page.locator(".line[aria-current]")).toHaveText("876540");
  await expect(page.locator(".line[aria-current] mark")).toBeInViewport();
  await button(page, "Only matches").click();
  await expect(lines(page)).toHaveCount(12);

  const whole = Array.from({ length: 1_000_000 }, (_, index) => `${index + 1}\n`).join("");
  expect((await download(page, "stdout")) === whole).toBe(true);
});

test("has each attempt, with its result and its log", async ({ daemon, page, visit }) => {
  const script = "if [ -e tried ]; then echo second; else touch tried; echo first; exit 7; fi";
  const [id] = await daemon.submit("--name flaky --retries 1 --memory 64Mi", script);
  await daemon.wait(id);
  await visit(`/jobs/${id}`);
  await expect(page.getByRole("figure")).toContainText("Attempt 1Attempt 2");
  await expect(page.getByRole("region", { name: "Resources" })).toContainText("peak of 64 MiB");
  await page
    .getByRole("row", { name: /Exit code 7/ })
    .getByRole("link", { name: "Log" })
    .click();
  await expect(lines(page)).toHaveText(["first"]);
  await page.getByLabel("Attempt").selectOption("2");
  await expect(lines(page)).toHaveText(["second"]);
});

test("tells containers apart, and shows a failure's last output", async ({
  daemon,
  page,
  visit,
}) => {
  const podSpec = {
    initContainers: [{ name: "prepare", command: ["echo", "ready"] }],
    containers: [{ name: "work", command: ["sh", "-c", "echo broken >&2; exit 1"] }],
  };
  const file = JSON.stringify({ queue: "default", jobSetId: "pod", jobs: [{ podSpec }] });
  const id = await daemon.run("armadactl", ["submit", "-", "-o", "id"], file);
  await daemon.wait(id);
  await visit(`/jobs/${id}`);
  await expect(page.getByRole("region", { name: "Last output" })).toContainText("readybroken");
  await page.getByRole("link", { name: "The whole log" }).click();
  await expect(lines(page)).toHaveText(["prepareready", "workbroken"]);
  await page.getByLabel("Container").selectOption("work");
  await expect(lines(page)).toHaveText(["broken"]);
});

test("says when the daemon is gone, and goes on where it was", async ({ daemon, page, visit }) => {
  const [id] = await daemon.submit("--name patient", `echo before; ${gate("more")}; echo after`);
  await visit(`/jobs/${id}?tab=log`);
  await expect(lines(page)).toHaveText(["before"]);

  await daemon.ctl("daemon", "stop", "--keep-jobs");
  await expect(page.getByRole("alert")).toContainText("Disconnected");
  await expect(lines(page)).toHaveText(["before"]);

  daemon.open("more");
  await daemon.ctl("lookout");
  await expect(lines(page)).toHaveText(["before", "after"]);
  await expect(page.getByRole("alert")).toHaveCount(0);
});

import type { Page } from "@playwright/test";

import type { Daemon } from "../tools/Daemon";
import { button, expect, names, test } from "./fixtures";

async function submitMixed(daemon: Daemon) {
  await daemon.wait(
    ...(await daemon.submit("--queue ci --job-set lint --name tidy", "true")),
    ...(await daemon.submit("--queue ci --job-set unit --name shard --array 1-2", "exit 3")),
    ...(await daemon.submit("--queue ml --job-set sweep --name train", "true")),
  );
}

async function addFilter(page: Page, field: string, test: string, value: string) {
  await button(page, "Filter").click();
  await page.getByLabel("Field").selectOption(field);
  await page.getByLabel("Test").selectOption(test);
  await page.getByLabel("Value").fill(value);
  await button(page, "Add filter").click();
}

test("an empty table says how to submit, and then shows the job", async ({
  daemon,
  page,
  visit,
}) => {
  await visit();
  await expect(page.getByText("armadactl submit -- echo hello")).toBeVisible();
  await daemon.submit("--name first", "true");
  await expect(names(page)).toHaveText(["first"]);
});

test("filters, searches and sorts", async ({ daemon, page, visit }) => {
  await submitMixed(daemon);
  await visit();
  await expect(names(page)).toHaveText(["train", "shard[2]", "shard[1]", "tidy"]);

  await addFilter(page, "Queue", "is", "ci");
  await expect(names(page)).toHaveText(["shard[2]", "shard[1]", "tidy"]);
  await button(page, "Succeeded 1").click();
  await expect(names(page)).toHaveText(["tidy"]);
  await page.goBack();
  await button(page, "Remove Queue is ci").click();

  await addFilter(page, "Exit code", "is at least", "soon");
  await expect(page.getByRole("alert")).toHaveText("Write a whole number.");
  await page.getByLabel("Value").fill("1");
  await button(page, "Add filter").click();
  await expect(names(page)).toHaveText(["shard[2]", "shard[1]"]);

  await page.getByRole("searchbox").fill("100%");
  await button(page, "Clear filters").click();
  await button(page, "Name").click();
  await expect(names(page)).toHaveText(["shard[1]", "shard[2]", "tidy", "train"]);

  const [train] = await daemon.jobs("--queue", "ml");
  await page.getByRole("searchbox").fill(train!.id);
  await expect(names(page)).toHaveText(["train"]);
});

test("pages on the server", async ({ daemon, page, visit }) => {
  await daemon.ctl("create", "queue", "held", "--cordon");
  await daemon.submit("--queue held --name item --array 1-1210", "true");
  await visit();
  await expect(names(page)).toHaveCount(50);
  await button(page, "Last page").click();
  await expect(page.getByText("1,201–1,210 of 1,210")).toBeVisible();
  await expect(names(page).last()).toHaveText("item[1]");
});

test("groups within groups, with counts", async ({ daemon, page, visit }) => {
  await submitMixed(daemon);
  await visit();
  await button(page, "Group").click();
  await page.getByRole("checkbox", { name: "Queue" }).click();
  await page.getByRole("checkbox", { name: "Job set" }).click();
  await page.keyboard.press("Escape");

  await expect(page.getByRole("row", { name: /^ci 3/ })).toContainText("1 succeeded2 failed");
  await button(page, "ci").click();
  await button(page, /^unit/).click();
  await expect(names(page)).toHaveText(["shard[2]", "shard[1]"]);
  await page.getByRole("link", { name: "1 succeeded" }).first().click();
  await expect(names(page)).toHaveText(["train"]);
});

test("a view is in the address, and can be saved", async ({ daemon, page, visit }) => {
  await submitMixed(daemon);
  await visit();
  await button(page, "Failed 2").click();
  await button(page, "Columns").click();
  await page.getByLabel("Annotation key").fill("armadactl/name");
  await button(page, "Add").click();
  await button(page, "Views").click();
  await page.getByLabel("Name of this view").fill("Broken");
  await button(page, "Save").click();
  const address = page.url();
  expect(address).toContain("state=FAILED");

  await page.reload();
  await expect(page.getByRole("columnheader", { name: "armadactl/name" })).toBeVisible();
  await expect(page.getByRole("cell", { name: "shard", exact: true })).toHaveCount(2);

  await page.getByRole("link", { name: "Jobs", exact: true }).click();
  await expect(names(page)).toHaveCount(4);
  await button(page, "Views").click();
  await page.getByRole("link", { name: "Broken" }).click();
  await expect(names(page)).toHaveCount(2);
  await expect(page).toHaveURL(address);
});

test("works by keyboard alone", async ({ daemon, page, visit }) => {
  await submitMixed(daemon);
  await visit();
  await expect(names(page)).toHaveCount(4);
  await page.keyboard.type("/shard");
  await expect(names(page)).toHaveCount(2);
  await page.keyboard.press("Escape");
  await page.keyboard.type("jjkx");
  await expect(page.getByLabel("Tick shard[2]")).toBeChecked();
  await page.keyboard.press("Enter");
  await expect(page.getByRole("heading", { name: "shard[2]" })).toBeVisible();

  await page.keyboard.type("?");
  await expect(page.getByRole("dialog", { name: "Keyboard shortcuts" })).toBeVisible();
  await page.keyboard.press("Escape");
  await page.keyboard.type("gs");
  await expect(page.getByRole("table", { name: "Job sets" })).toBeVisible();
});

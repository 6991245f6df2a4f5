import { freePort, gate } from "../tools/Daemon";
import { button, expect, names, test } from "./fixtures";

test("follows a job set live, to its end", async ({ daemon, page, visit }) => {
  await daemon.submit("--job-set ci/42 --name build", gate("built"));
  await daemon.submit("--job-set ci/42 --name shard --array 1-3 --after build", gate("tested"));
  await visit("/sets");
  await page.getByRole("link", { name: "ci/42" }).click();
  const progress = page.getByRole("region", { name: "Progress" });
  const graph = page.getByRole("region", { name: "Dependencies" });
  const gantt = page.getByRole("figure", { name: "Gantt chart" });
  await expect(progress).toContainText("1 running3 queued");
  await expect(graph.getByRole("link")).toHaveText(["buildrunning", "shard3 queued"]);
  await expect(graph.locator("path")).toHaveCount(1);

  daemon.open("built");
  await expect(progress).toContainText("25% of 4 jobs");
  await expect(gantt.locator(".bar.running")).toHaveCount(3);

  daemon.open("tested");
  await expect(progress).toContainText("100% of 4 jobs");
  await expect(graph.getByRole("link")).toHaveText(["buildsucceeded", "shard3 succeeded"]);
  await expect(gantt.locator(".bar.succeeded")).toHaveCount(4);
});

test("draws a dense graph", async ({ daemon, page, visit }) => {
  await daemon.ctl("create", "queue", "held", "--cordon");
  const names = Array.from({ length: 60 }, (_, index) => `step-${index}`);
  const jobs = names.map((name, index) => ({
    annotations: {
      "armadactl/name": name,
      ...(index > 0 && { "armadactl/after": names.slice(0, index).join() }),
    },
    podSpec: { containers: [{ name: "main", command: ["true"] }] },
  }));
  const file = JSON.stringify({ queue: "held", jobSetId: "dense", jobs });
  await daemon.run("armadactl", ["submit", "-"], file);
  await visit("/set?queue=held&name=dense");
  await expect(page.locator(".graph path")).toHaveCount((60 * 59) / 2);
  await page.locator(".graph").getByRole("link", { name: "step-1 queued" }).click();
  await page.getByRole("status").getByRole("link").click();
  await expect(page.getByRole("heading", { name: "step-0" })).toBeVisible();
});

test("shows markup in a name, a label and a log as text", async ({ daemon, page, visit }) => {
  const markup = "<img src=x onerror=alert(1)><b>bold</b>";
  const container = { name: "main", command: ["echo", markup] };
  const job = {
    annotations: { "armadactl/name": markup, note: markup },
    labels: { note: markup },
    podSpec: { containers: [container] },
  };
  const file = JSON.stringify({ queue: "default", jobSetId: "<i>set</i>", jobs: [job] });
  await daemon.wait(await daemon.run("armadactl", ["submit", "-", "-o", "id"], file));
  const elements = page.locator("main").locator("img, i, b:text-is('bold')");

  await visit();
  await expect(names(page)).toHaveText([markup]);
  await expect(elements).toHaveCount(0);
  await page.getByRole("link", { name: "<i>set</i>" }).click();
  await page.getByRole("link", { name: markup, exact: true }).click();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText(markup);
  await expect(page.getByRole("region", { name: "Labels" })).toContainText(markup);
  await expect(elements).toHaveCount(0);
  await button(page, "Log").click();
  await expect(page.getByRole("log")).toHaveText(markup);
  await expect(elements).toHaveCount(0);
  await button(page, "Spec").click();
  await expect(page.locator("pre")).toContainText(markup);
  await expect(elements).toHaveCount(0);
});

test("tells why a job waits, and its commit", async ({ daemon, page, visit }) => {
  const commit = await daemon.run("sh", [
    "-c",
    `git init -q && echo '.*' >.gitignore && echo a >file && git add file &&
     git -c user.name=test -c user.email=test@localhost commit -qm. && git rev-parse HEAD`,
  ]);
  await daemon.ctl("create", "queue", "held", "--cordon");
  const [id] = await daemon.submit("--queue held --git-snapshot", "true");
  await visit(`/jobs/${id}`);
  await expect(page.getByRole("status")).toContainText(/Why it waits:.*cordoned/);
  await expect(page.getByRole("region", { name: "Checkout" })).toContainText(commit);
  await page.getByRole("link", { name: "Jobs of this commit" }).click();
  await expect(names(page)).toHaveCount(1);
});

test("shows queues, nodes and remotes, also on a phone", async ({ daemon, page, visit }) => {
  await daemon.ctl("daemon", "start");
  await daemon.ctl("remote", "add", "lab", `127.0.0.1:${await freePort()}`, "--no-tls");
  await daemon.submit("--queue ml --cpu 3", gate("never"));
  await page.setViewportSize({ width: 375, height: 700 });
  const width = () => page.evaluate(() => document.documentElement.scrollWidth);
  await visit("/queues");
  await expect(page.getByRole("row", { name: /^ml/ })).toContainText("75%");
  await expect(page.getByRole("region", { name: "ml" }).locator("canvas")).toBeVisible();
  expect(await width()).toBe(375);

  await page.getByRole("link", { name: "Cluster" }).click();
  await expect(page.getByRole("table", { name: "Executors" })).toContainText("Connected");
  await expect(page.getByRole("table", { name: "Nodes" })).toContainText("3 / 4");
  await expect(page.getByRole("row", { name: /^lab/ })).toContainText("Unreachable");
  expect(await width()).toBe(375);
});

test("explains an unknown job, page and filter", async ({ page, visit }) => {
  await visit("/jobs/nothing");
  await expect(page.getByRole("alert")).toContainText("No job has the id 'nothing'");
  await visit("/nowhere");
  await expect(page.getByText("There is no such page")).toBeVisible();
  await visit("/?duration.min=long");
  await expect(page.getByRole("alert")).toContainText("Duration cannot be 'long'");
});

test("keeps the theme that was chosen", async ({ page, visit }) => {
  await visit();
  await expect(page.locator("body")).toHaveCSS("background-color", "rgb(245, 246, 248)");
  await button(page, "Settings").click();
  await button(page, "Dark").click();
  await page.reload();
  await expect(page.locator("body")).toHaveCSS("background-color", "rgb(15, 18, 23)");
});

import { gate } from "../tools/Daemon";
import { button, expect, names, test } from "./fixtures";

test("cancels in bulk just the jobs that it counted", async ({ daemon, page, visit }) => {
  await daemon.wait(...(await daemon.submit("--job-set sweep --name ended", "true")));
  await daemon.ctl("create", "queue", "held", "--cordon");
  await daemon.submit("--queue held --job-set sweep --array 1-2500", "true");
  const [other] = await daemon.submit("--queue held --job-set other", "true");
  await visit("/?jobSet=sweep");

  await button(page, "Cancel").click();
  await expect(page.getByRole("dialog", { name: "Cancel 2,500 jobs?" })).toBeVisible();
  const [late] = await daemon.submit("--queue held --job-set sweep", "true");
  await button(page, "Cancel 2,500 jobs").click();
  await expect(page.getByRole("status")).toHaveText("Cancelled 2,500 jobs.");
  await button(page, "Close").click();

  await expect(button(page, "Cancelled 2,500")).toBeVisible();
  expect((await daemon.jobs("--state", "QUEUED")).map((job) => job.id)).toEqual([other, late]);
});

test("reprioritizes the ticked jobs, and only once confirmed", async ({ daemon, page, visit }) => {
  await daemon.ctl("create", "queue", "held", "--cordon");
  await daemon.submit("--queue held --name item --array 1-3", "true");
  await visit();
  await page.getByLabel("Tick item[1]").check();
  await page.getByLabel("Tick item[3]").check();
  await button(page, "Cancel").click();
  await expect(button(page, "Cancel 2 jobs")).toBeEnabled();
  await button(page, "Back").click();

  await button(page, "Reprioritize").click();
  await page.getByLabel("New priority").fill("7");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("status")).toHaveText("Reprioritized 2 jobs.");
  const jobs = await daemon.jobs("--state", "QUEUED");
  expect(jobs.map((job) => job.priority)).toEqual([7, 0, 7]);
});

test("preempts what it can, and tells why not the rest", async ({ daemon, page, visit }) => {
  await daemon.submit("--name firm", gate("never"));
  await daemon.submit("--name spare --priority-class armada-preemptible", gate("never"));
  await visit();
  await expect(button(page, "Running 2")).toBeVisible();
  await button(page, "Preempt").click();
  await button(page, "Preempt 2 jobs").click();
  await expect(page.getByRole("status")).toHaveText("Preempted 1 job. It failed for 1.");
  await expect(page.getByRole("alert")).toContainText("is not preemptible");
  await button(page, "Close").click();
  await expect(page.getByRole("row", { name: /spare/ })).toContainText("Preempted");
});

test("reruns what failed, but nothing twice", async ({ daemon, page, visit }) => {
  const script = "[ $ARMADA_ARRAY_INDEX = 1 ] || [ -e fixed ]";
  await daemon.wait(...(await daemon.submit("--job-set ci --name shard --array 1-3", script)));
  daemon.open("fixed");
  await visit("/set?queue=default&name=ci");
  await button(page, "Rerun unsuccessful").click();
  await button(page, "Rerun 2 jobs").click();
  await expect(page.getByRole("status")).toHaveText("Queued 2 jobs.");
  await button(page, "Close").click();
  await expect(page.getByRole("region", { name: "Progress" })).toContainText("3 succeeded");
  await expect(page.getByRole("region", { name: "Progress" })).not.toContainText("failed");

  await visit("/?state=FAILED");
  await button(page, "Rerun").click();
  await expect(page.getByRole("dialog")).toContainText("here are none");
  await button(page, "Back").click();
  await names(page).first().click();
  await expect(page.getByText("It was rerun as")).toBeVisible();
});

test("a cancel of a set's last jobs keeps its summary open", async ({ daemon, page, visit }) => {
  await daemon.submit("--job-set ci", gate("never"));
  await visit("/set?queue=default&name=ci");
  await button(page, "Cancel").click();
  await button(page, "Cancel 1 job").click();
  await expect(page.locator(".progress")).toContainText("1 cancelled");
  await expect(page.getByRole("status")).toHaveText("Cancelled 1 job.");
});

test("a rerun across job sets runs each job once", async ({ daemon, page, visit }) => {
  const [build = ""] = await daemon.submit("--job-set first --name build", "[ -e fixed ]");
  await daemon.submit(`--job-set second --name deploy --after ${build}`, "true");
  await daemon.wait(build, ...(await daemon.submit("--job-set second --name other", "false")));
  daemon.open("fixed");
  await visit("/");
  await button(page, "Rerun").click();
  await button(page, "Rerun 3 jobs").click();
  await expect(page.getByRole("status")).toHaveText("Queued 3 jobs.");
});

test("a job that has gone does not hold back its batch", async ({ daemon, page, visit }) => {
  const [gone = ""] = await daemon.submit("--job-set ci", gate("go"));
  await daemon.submit("--job-set ci", gate("never"));
  await visit("/?jobset=ci");
  await expect(page.getByText("jobset, which is no filter")).toBeVisible();
  await button(page, "Cancel").click();
  await expect(button(page, "Cancel 2 jobs")).toBeVisible();
  daemon.open("go");
  await daemon.wait(gone);
  await daemon.ctl("prune", "--all");
  await button(page, "Cancel 2 jobs").click();
  const outcome = page.getByRole("status").filter({ hasText: "Cancelled" });
  await expect(outcome).toHaveText("Cancelled 1 job. It failed for 1.");
});

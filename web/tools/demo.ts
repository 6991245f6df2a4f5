// Usage: npm run demo [-- FOLDER]
//
// Fills a throw-away cluster with jobs. Prints a link to it and waits for Ctrl-C, or, given a
// folder, writes a screenshot of every page there.

import { once } from "node:events";

import { Daemon } from "./Daemon";
import type { Scene } from "./screenshots";
import { cancelWorkload, formCluster, submitWorkload } from "./workload";

function scenesOf(jobs: Awaited<ReturnType<typeof submitWorkload>>): Record<string, Scene> {
  return {
    pipeline: ["/set?queue=ci&name=pull-1284"],
    jobs: ["/"],
    filtered: ["/?queue=data&state=FAILED&submitted.min=2h", "Columns"],
    groups: ["/?group=queue+jobSet", "ci", "pull-1284"],
    empty: ["/?q=nothing", "Filter"],
    cancel: ["/?queue=research", "Cancel$"],
    failed: [`/jobs/${jobs.failed}`],
    waiting: [`/jobs/${jobs.waiting}`],
    log: [`/jobs/${jobs.running}?tab=log`],
    spec: [`/jobs/${jobs.failed}?tab=spec`],
    sets: ["/sets"],
    array: ["/set?queue=data&name=ingest-daily"],
    queues: ["/queues"],
    cluster: ["/cluster"],
    "sign-in": ["/", "Settings", "Sign out"],
  };
}

const folder = process.argv[2];
const daemon = new Daemon();
let disband: (() => Promise<void>) | undefined;
try {
  disband = await formCluster(daemon);
  console.error("Running the first jobs, which takes about a minute");
  const jobs = await submitWorkload(daemon);
  const link = await daemon.ctl("lookout");
  if (folder) {
    const { takeScreenshots } = await import("./screenshots");
    await takeScreenshots(link, scenesOf(jobs), folder);
  } else {
    console.log(link);
    const alive = setInterval(() => undefined, 60_000); // A wait for a signal does not keep Node up.
    await once(process, "SIGINT");
    clearInterval(alive);
  }
} finally {
  await cancelWorkload(daemon);
  await disband?.();
  await daemon.remove();
}

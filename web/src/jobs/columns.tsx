import type { JobSummary } from "@proto/armadad/control_pb";
import type { FoundJob } from "@proto/armadad/lookout_pb";
import type { ReactNode } from "react";
import { Link } from "wouter";

import { amount, bytes, duration } from "../format";
import { jobPath, jobsPath, setPath } from "../paths";
import type { Column } from "../ui/Table";
import { Ago } from "../ui/Time";
import { findField, labelOf } from "./fields";
import { JobBadge } from "./states";
import { nameOf, requestOf, runTimeOf } from "./summary";

interface Definition {
  /** If it is not that of a field. */
  label?: string;
  className?: string;
  cell: (job: JobSummary, found: FoundJob) => ReactNode;
}

const clipped = (text = "") => (
  <span className="clip" title={text}>
    {text}
  </span>
);
const numeric = (cell: Definition["cell"], label?: string) => ({
  className: "number",
  cell,
  label,
});
const requested = (resource: string, label: string) =>
  numeric((_, found) => {
    const request = requestOf(found, resource);
    return request > 0n && amount(resource, request);
  }, label);

const DEFINITIONS: Record<string, Definition> = {
  name: {
    className: "name",
    cell: (job) => (
      <>
        <Link data-row className="clip" href={jobPath(job.id)} title={nameOf(job)}>
          {nameOf(job)}
        </Link>
        {job.supersededBy && <span className="tag">superseded</span>}
      </>
    ),
  },
  state: { cell: (job) => <JobBadge job={job} /> },
  queue: {
    cell: ({ queue }) => (
      <Link className="quiet" href={jobsPath({ queue })}>
        {clipped(queue)}
      </Link>
    ),
  },
  jobSet: {
    cell: ({ queue, jobSet }) => (
      <Link className="quiet" href={setPath(queue, jobSet)}>
        {clipped(jobSet)}
      </Link>
    ),
  },
  submitted: numeric((job) => <Ago us={job.submittedUs} />),
  duration: numeric((job) => {
    const time = runTimeOf(job);
    return time !== undefined && duration(time);
  }),
  cpu: requested("cpu", "Cpus"),
  memory: requested("memory", "Memory"),
  exitCode: numeric((job) => job.outcome?.exitCode),
  node: { cell: (job) => clipped(job.node || job.remote) },
  id: { className: "mono muted", cell: (job) => job.id },
  owner: { cell: (_, found) => clipped(found.owner) },
  namespace: { cell: (_, found) => clipped(found.namespace) },
  executor: { cell: (job) => clipped(job.executor) },
  pool: { cell: (_, found) => clipped(found.pool) },
  remote: { label: "Remote", cell: (job) => clipped(job.remote) },
  started: numeric((job) => <Ago us={job.startedUs} />),
  changed: numeric((_, found) => <Ago us={found.changedUs} />),
  priority: numeric((job) => job.priority),
  priorityClass: { label: "Priority class", cell: (_, found) => clipped(found.priorityClass) },
  attempts: numeric((job) => job.attempts),
  gpu: requested("nvidia.com/gpu", "GPUs"),
  peakMemory: numeric(
    ({ outcome }) => !!outcome?.peakMemoryBytes && bytes(outcome.peakMemoryBytes),
  ),
  cpuTime: numeric(({ outcome }) => !!outcome?.cpuTimeUs && duration(outcome.cpuTimeUs)),
  reason: { label: "Reason", cell: (job) => clipped(job.reason || job.waiting) },
};

export const ALL_COLUMNS = Object.keys(DEFINITIONS);
export const DEFAULT_COLUMNS = ALL_COLUMNS.slice(0, ALL_COLUMNS.indexOf("id") + 1);

export function findColumn(id: string): Column<FoundJob> | undefined {
  const key = findField(id)?.annotation;
  if (!key && !ALL_COLUMNS.includes(id)) return undefined;
  const { label, className, cell }: Definition = key
    ? {
        cell: (_, found) =>
          Object.hasOwn(found.annotations, key) && clipped(found.annotations[key]),
      }
    : DEFINITIONS[id]!;
  return {
    id,
    header: label ?? labelOf(id),
    className,
    sortable: findField(id) !== undefined,
    cell: (found) => cell(found.summary!, found),
  };
}

import type { JobSummary } from "@proto/armadad/control_pb";
import { useState } from "react";
import { Link } from "wouter";

import { duration, timestamp } from "../format";
import type { Filter } from "../jobs/filters";
import { useJobs } from "../jobs/queries";
import { toneOf } from "../jobs/states";
import { endOf, nameOf } from "../jobs/summary";
import { jobPath } from "../paths";
import { Card } from "../ui/Card";
import { Loaded } from "../ui/notices";
import { Pager } from "../ui/Pager";
import { type Lane, type Span, Timeline } from "../ui/Timeline";

const PAGE_SIZE = 1000;
const MOST_NAMED_LANES = 60;
const HAS_STARTED: Filter = { field: "started", test: "min", values: ["2000-01-01"] };

function runOf(job: JobSummary): Span {
  const [fromUs, toUs] = [Number(job.startedUs), endOf(job)];
  const title = `${nameOf(job)}: ${toneOf(job.state)}, ${duration(toUs - fromUs)}`;
  return { key: job.id, fromUs, toUs, title, tone: toneOf(job.state), href: jobPath(job.id) };
}

function namedLane(job: JobSummary): Lane {
  const [fromUs, toUs] = [Number(job.submittedUs), Number(job.startedUs) || endOf(job)];
  const title = `${nameOf(job)}: waited ${duration(toUs - fromUs)}`;
  const wait = { key: "wait", tone: "waiting", fromUs, toUs, title };
  return {
    key: job.id,
    label: (
      <Link className={`quiet dot ${toneOf(job.state)}`} href={jobPath(job.id)} title={nameOf(job)}>
        {nameOf(job)}
      </Link>
    ),
    spans: job.startedUs > 0n ? [wait, runOf(job)] : [wait],
  };
}

/** Puts each run in the first lane that is free by then, so the height shows how many ran at once. */
function packedLanes(jobs: JobSummary[]): Lane[] {
  const lanes: Lane[] = [];
  for (const run of jobs.filter((job) => job.startedUs > 0n).map(runOf)) {
    const free = lanes.find((lane) => lane.spans.at(-1)!.toUs <= run.fromUs);
    if (free) free.spans.push(run);
    else lanes.push({ key: run.key, spans: [run] });
  }
  return lanes;
}

export function Gantt(props: { filters: Filter[]; jobs: bigint }) {
  const named = props.jobs <= MOST_NAMED_LANES;
  const filters = named ? props.filters : [...props.filters, HAS_STARTED];
  const [page, setPage] = useState(0);
  const query = useJobs({ filters, order: { id: "started", desc: false }, page, size: PAGE_SIZE });
  return (
    <Loaded query={query}>
      {({ jobs, total }) => {
        const summaries = jobs.map((job) => job.summary!);
        const lanes = named ? summaries.map(namedLane) : packedLanes(summaries);
        const startUs = Math.min(...lanes.map((lane) => lane.spans[0]!.fromUs));
        const since = lanes.length > 0 && <span className="muted">From {timestamp(startUs)}</span>;
        return (
          <Card title="Timeline" aside={since}>
            {lanes.length > 0 ? (
              <Timeline label="Gantt chart" lanes={lanes} />
            ) : (
              <p className="muted">None of these jobs has started.</p>
            )}
            <Pager page={page} size={PAGE_SIZE} total={Number(total)} onPage={setPage} />
          </Card>
        );
      }}
    </Loaded>
  );
}

import type { JobDescription, JobDescription_Attempt } from "@proto/armadad/control_pb";
import { Link } from "wouter";

import { nowUs } from "../api/clock";
import { bytes, duration, timestamp } from "../format";
import { endOf } from "../jobs/summary";
import { jobPath } from "../paths";
import { Card } from "../ui/Card";
import { type Column, Table } from "../ui/Table";
import { type Lane, type Span, Timeline } from "../ui/Timeline";
import { describeOutcome, toneOfOutcome } from "./outcomes";

type Attempt = JobDescription_Attempt & { number: number };

const endOfAttempt = ({ outcome, startedUs, leasedUs }: JobDescription_Attempt) =>
  outcome ? Number(outcome.endedUs || startedUs || leasedUs) : nowUs();

function span(what: string, tone: string, fromUs: number, toUs: number): Span {
  return { key: what, tone, fromUs, toUs, title: `${what} for ${duration(toUs - fromUs)}` };
}

function lanesOf({ summary, attempts }: JobDescription): Lane[] {
  let queuedUs = Number(summary!.submittedUs);
  const lanes = attempts.map((attempt, index): Lane => {
    const endUs = endOfAttempt(attempt);
    const startedUs = Number(attempt.startedUs) || endUs;
    const leasedUs = Number(attempt.leasedUs) || startedUs;
    const spans = [
      span("Queued", "waiting", queuedUs, leasedUs),
      span("Starting", "pending", leasedUs, startedUs),
    ];
    if (attempt.startedUs || attempt.outcome) {
      spans.push(span("Ran", toneOfOutcome(attempt.outcome), startedUs, endUs));
    }
    queuedUs = endUs;
    return { key: attempt.runId, label: `Attempt ${index + 1}`, spans };
  });
  const last = attempts.at(-1);
  if (!last || (last.outcome && summary!.endedUs === 0n)) {
    const spans = [span("Queued", "waiting", queuedUs, endOf(summary!))];
    lanes.push({ key: "queued", label: "Queued", spans });
  }
  return lanes;
}

function Result({ attempt: { outcome, detail, startedUs } }: { attempt: Attempt }) {
  if (!outcome)
    return (
      <span className="dot running">{startedUs ? "Running" : detail?.waiting || "Starting"}</span>
    );
  const category = [outcome.category, outcome.subcategory].filter(Boolean).join(" / ");
  const told = outcome.message.replace(/^exited with code \d+$/, "");
  const containers = outcome.containers.length > 1 ? outcome.containers : [];
  return (
    <>
      <span className={`dot ${toneOfOutcome(outcome)}`}>{describeOutcome(outcome)}</span>
      {category && <span className="tag">{category}</span>}
      {outcome.preemptingJobId && (
        <>
          {" "}
          <Link href={jobPath(outcome.preemptingJobId)}>for this job</Link>
        </>
      )}
      {told && <p className="detail">{told}</p>}
      {containers.map(({ name, exitCode, reason, message }) => (
        <p className="detail" key={name}>
          {name}: {[message || `exit code ${exitCode}`, reason].filter(Boolean).join(", ")}
        </p>
      ))}
    </>
  );
}

export function Attempts({ description }: { description: JobDescription }) {
  const rows = description.attempts.map((attempt, index) => ({ ...attempt, number: index + 1 }));
  const logPath = (n: number) => `${jobPath(description.summary!.id)}?tab=log&attempt=${n}`;
  const columns: Column<Attempt>[] = [
    { id: "number", header: "#", cell: (attempt) => attempt.number },
    { id: "result", header: "Result", cell: (attempt) => <Result attempt={attempt} /> },
    {
      id: "where",
      header: "Where",
      cell: ({ executor, node, detail }) =>
        [detail?.remote?.name ?? executor, detail?.remote?.node ?? node]
          .filter(Boolean)
          .join(" / "),
    },
    { id: "started", header: "Started", cell: (a) => a.startedUs > 0n && timestamp(a.startedUs) },
    {
      id: "duration",
      header: "Duration",
      className: "number",
      cell: (a) => a.startedUs > 0n && duration(endOfAttempt(a) - Number(a.startedUs)),
    },
    {
      id: "memory",
      header: "Peak memory",
      className: "number",
      cell: ({ outcome }) => !!outcome?.peakMemoryBytes && bytes(outcome.peakMemoryBytes),
    },
    {
      id: "log",
      header: <span className="unseen">Log</span>,
      cell: (attempt) => (
        <Link data-row href={logPath(attempt.number)}>
          Log
        </Link>
      ),
    },
  ];
  return (
    <Card title="Attempts">
      <Timeline label="Timeline of attempts" lanes={lanesOf(description)} />
      {rows.length > 0 && (
        <Table label="Attempts" rows={rows} columns={columns} keyOf={(a) => String(a.number)} />
      )}
    </Card>
  );
}

// What jobs can be filtered, sorted and grouped by. An annotation's id is "@" and its key.

import { JobField_Name as Name } from "@proto/armadad/lookout_pb";

export type FieldKind = "text" | "id" | "number" | "time" | "duration" | "bytes";

export interface Field {
  label: string;
  kind: FieldKind;
  name: Name;
  annotation?: string;
}

export const FIELDS = new Map<string, Field>([
  ["name", { label: "Name", kind: "text", name: Name.NAME }],
  ["state", { label: "State", kind: "text", name: Name.STATE }],
  ["queue", { label: "Queue", kind: "text", name: Name.QUEUE }],
  ["jobSet", { label: "Job set", kind: "text", name: Name.JOB_SET }],
  ["owner", { label: "Owner", kind: "text", name: Name.OWNER }],
  ["namespace", { label: "Namespace", kind: "text", name: Name.NAMESPACE }],
  ["node", { label: "Node", kind: "text", name: Name.NODE }],
  ["executor", { label: "Executor", kind: "text", name: Name.EXECUTOR }],
  ["pool", { label: "Pool", kind: "text", name: Name.POOL }],
  ["id", { label: "Id", kind: "id", name: Name.ID }],
  ["submitted", { label: "Submitted", kind: "time", name: Name.SUBMITTED }],
  ["started", { label: "Started", kind: "time", name: Name.STARTED }],
  ["changed", { label: "Changed", kind: "time", name: Name.CHANGED }],
  ["duration", { label: "Duration", kind: "duration", name: Name.DURATION }],
  ["priority", { label: "Priority", kind: "number", name: Name.PRIORITY }],
  ["attempts", { label: "Attempts", kind: "number", name: Name.ATTEMPTS }],
  ["superseded", { label: "Superseded (0 or 1)", kind: "number", name: Name.SUPERSEDED }],
  ["exitCode", { label: "Exit code", kind: "number", name: Name.EXIT_CODE }],
  ["peakMemory", { label: "Peak memory", kind: "bytes", name: Name.PEAK_MEMORY }],
  ["cpuTime", { label: "Cpu time", kind: "duration", name: Name.CPU_TIME }],
]);

export function findField(id: string): Field | undefined {
  if (!/^@./.test(id)) return FIELDS.get(id);
  return { label: id.slice(1), kind: "text", name: Name.ANNOTATION, annotation: id.slice(1) };
}

export const labelOf = (id: string) => findField(id)?.label ?? id;

export function wireField(id: string) {
  const field = findField(id);
  return { name: field?.name, annotation: field?.annotation };
}

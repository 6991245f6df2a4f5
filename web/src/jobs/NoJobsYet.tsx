import { Empty } from "../ui/notices";

export function NoJobsYet() {
  return (
    <Empty title="No jobs yet">
      <p>Jobs of the queues that you may watch appear here as they are submitted. Try:</p>
      <code>armadactl submit -- echo hello</code>
    </Empty>
  );
}

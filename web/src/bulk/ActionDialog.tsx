import { useEffect, useRef, useState } from "react";

import { messageOf } from "../api/clients";
import { queries } from "../api/live";
import { count, number, sentence } from "../format";
import { Dialog } from "../ui/Dialog";
import { Notice } from "../ui/notices";
import type { Action } from "./actions";
import { carryOut, type Progress } from "./carryOut";
import { makePlan, type Plan, type Target } from "./plan";

const SETS_LISTED = 5;
const FAILURES_LISTED = 10;

interface Props {
  action: Action;
  target: Target;
  onDone?: () => void;
  onClose: () => void;
}

/** Counts the jobs, asks, makes the change, and tells how it went. */
export function ActionDialog({ action, target, onDone, onClose }: Props) {
  const [plan, setPlan] = useState<Plan>();
  const [problem, setProblem] = useState("");
  const [input, setInput] = useState("");
  const [progress, setProgress] = useState<Progress>();
  const stop = useRef(new AbortController());

  useEffect(() => {
    const controller = (stop.current = new AbortController());
    makePlan(action, target, controller.signal).then(setPlan, (error: unknown) => {
      if (!controller.signal.aborted) setProblem(sentence(messageOf(error)));
    });
    return () => controller.abort();
  }, [action, target]);

  const start = async (confirmed: Plan) => {
    await carryOut(action, confirmed, input, stop.current.signal, setProgress);
    onDone?.();
    await queries.invalidateQueries();
  };

  const what = `${action.verb} ${plan?.jobs ? count(plan.jobs, "job") : "jobs"}`;
  if (plan && progress) {
    return (
      <Dialog title={what} onClose={onClose}>
        <Outcome action={action} plan={plan} progress={progress} />
        <footer>
          <button autoFocus onClick={progress.done ? onClose : () => stop.current.abort()}>
            {progress.done ? "Close" : "Stop"}
          </button>
        </footer>
      </Dialog>
    );
  }
  return (
    <Dialog title={plan?.jobs ? `${what}?` : what} onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          if (plan?.jobs) void start(plan);
        }}
      >
        {problem && <Notice tone="bad">{problem}</Notice>}
        {!plan && !problem && <p className="muted">Counting…</p>}
        {plan?.jobs === 0 && <p>This applies to jobs that {action.applies}, and here are none.</p>}
        {plan && plan.jobs > 0 && (
          <>
            <Scope action={action} plan={plan} />
            {action.input && (
              <label>
                {action.input.kind === "priority" ? "New priority" : "Reason (optional)"}
                <input
                  autoFocus
                  value={input}
                  onChange={(event) => setInput(event.target.value)}
                  {...(action.input.kind === "priority"
                    ? { type: "number", min: 0, max: 2 ** 32 - 1, required: true }
                    : { maxLength: action.input.maxLength })}
                />
              </label>
            )}
          </>
        )}
        <footer>
          <button type="button" onClick={onClose}>
            Back
          </button>
          <button className={action.destructive ? "danger" : "primary"} disabled={!plan?.jobs}>
            {what}
          </button>
        </footer>
      </form>
    </Dialog>
  );
}

function Scope({ action, plan }: { action: Action; plan: Plan }) {
  const unlisted = plan.sets.length - SETS_LISTED;
  return (
    <>
      <p>
        This applies to jobs that {action.applies}. {action.effect}
      </p>
      <ul className="scope">
        {plan.sets.slice(0, SETS_LISTED).map(({ queue, jobSet, ids }, index) => (
          <li key={index}>
            <span className="clip">
              {queue} / {jobSet}
            </span>
            <b>{number(ids.length)}</b>
          </li>
        ))}
        {unlisted > 0 && <li className="muted">and {count(unlisted, "other job set")}</li>}
      </ul>
      {plan.leftOut > 0 && (
        <Notice tone="warn">
          These are only the oldest, and {number(plan.leftOut)} more match. Narrower filters reach
          those.
        </Notice>
      )}
    </>
  );
}

function Outcome({ action, plan, progress }: { action: Action; plan: Plan; progress: Progress }) {
  const { sent, changed, failures, done } = progress;
  if (!done) return <progress aria-label="Jobs sent" value={sent} max={plan.jobs} />;
  const failed = [...failures.values()].reduce((sum, jobs) => sum + jobs, 0);
  const unchanged = sent - changed - failed;
  return (
    <>
      <p role="status">
        {action.past} {count(changed, "job")}.
        {unchanged > 0 && ` ${number(unchanged)} had ended, or needed no change.`}
        {failed > 0 && ` It failed for ${number(failed)}.`}
        {sent < plan.jobs && ` It stopped before the other ${number(plan.jobs - sent)}.`}
      </p>
      {[...failures].slice(0, FAILURES_LISTED).map(([reason, jobs]) => (
        <Notice key={reason} tone="bad">
          {count(jobs, "job")}: {reason}
        </Notice>
      ))}
    </>
  );
}

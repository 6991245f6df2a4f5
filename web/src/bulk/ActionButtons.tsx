import { useState } from "react";

import type { Action } from "./actions";
import { ActionDialog } from "./ActionDialog";
import type { Target } from "./plan";

interface Props {
  actions: Action[];
  target: Target;
  onDone?: () => void;
}

export function ActionButtons({ actions, target, onDone }: Props) {
  // The target is that of the click: what changes behind the dialog does not change its jobs.
  const [open, setOpen] = useState<{ action: Action; target: Target }>();
  return (
    <>
      {actions.map((action) => (
        <button key={action.verb} onClick={() => setOpen({ action, target })}>
          {action.label ?? action.verb}
        </button>
      ))}
      {open && <ActionDialog {...open} onDone={onDone} onClose={() => setOpen(undefined)} />}
    </>
  );
}

import type { ReactNode } from "react";

import { percent } from "../format";

interface Props {
  fraction: number;
  /** A further part, taken by others. */
  foreign?: number;
  /** Where to draw a line, as for a fair share. */
  mark?: number;
  children: ReactNode;
}

export function Meter({ fraction, foreign = 0, mark, children }: Props) {
  const width = (part: number) => percent(Math.min(1, part || 0));
  return (
    <span className="meter">
      <span className="track" aria-hidden>
        <span className={fraction > 1 ? "over" : "used"} style={{ width: width(fraction) }} />
        <span className="foreign" style={{ width: width(foreign) }} />
        {mark !== undefined && <span className="mark" style={{ left: width(mark) }} />}
      </span>
      <span>{children}</span>
    </span>
  );
}

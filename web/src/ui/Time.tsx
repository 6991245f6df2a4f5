import { nowUs } from "../api/clock";
import { ago, timestamp } from "../format";

/** How long ago, with the exact time on hover. Nothing for 0. */
export function Ago({ us }: { us: bigint }) {
  return us > 0n && <time title={timestamp(us)}>{ago(us, nowUs())}</time>;
}

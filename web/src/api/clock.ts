let aheadUs = 0;

/** The time by the daemon's clock, which the browser's may differ from. */
export function nowUs(): number {
  return Date.now() * 1000 + aheadUs;
}

/** Sets the clock by a reply, and passes it on. */
export function noteTime<T extends { timeUs: bigint }>(reply: T): T {
  if (reply.timeUs > 0n) aheadUs = Number(reply.timeUs) - Date.now() * 1000;
  return reply;
}

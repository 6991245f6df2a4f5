import { batch, isDisconnection, messageOf, monitor } from "../api/clients";
import type { LogBuffer } from "./LogBuffer";

const RETRY_MS = 1000;

export interface LogSource {
  id: string;
  attempt: number;
  /** All of the job's. */
  containers: string[];
  /** Empty for all. */
  container: string;
}

export interface Reading {
  phase: "opening" | "following" | "reconnecting" | "ended" | "failed";
  warning?: string;
}

/** Has the buffer start `tailBytes` before the end of each stream. */
async function seekTails(
  { id, attempt, containers }: LogSource,
  tailBytes: number,
  buffer: LogBuffer,
  signal: AbortSignal,
) {
  // A byte of each is enough to tell its length.
  const request = { ids: [id], tailBytes: 1, attemptsWithOutput: 2 ** 31 };
  for await (const ending of monitor.readAttempts(request, { signal })) {
    if (ending.attempt !== attempt) continue;
    for (const { container, standardError, offset, data } of ending.tails) {
      const start = Math.max(0, Number(offset) + data.length - tailBytes);
      buffer.startAt(container || (containers[0] ?? ""), standardError, BigInt(start));
    }
  }
}

/**
 * Reads into `buffer` until the attempt has ended or `signal` aborts, going on after a drop from
 * where the buffer has got to. Calls `report` after each change.
 */
export async function follow(
  source: LogSource,
  tailBytes: number,
  buffer: LogBuffer,
  signal: AbortSignal,
  report: (reading: Reading) => void,
) {
  const { id, attempt, container } = source;
  let warning: string | undefined;
  while (!signal.aborted) {
    try {
      if (buffer.lines.length === 0) await seekTails(source, tailBytes, buffer, signal);
      report({ phase: "following", warning });
      const request = { id, attempt, container, follow: true, resume: buffer.positions(attempt) };
      for await (const chunk of batch.readLogs(request, { signal })) {
        if (signal.aborted) return;
        if (chunk.position) buffer.append(chunk.position, chunk.data);
        warning = chunk.warning || warning;
        report({ phase: "following", warning });
      }
      return report({ phase: "ended", warning });
    } catch (error) {
      if (signal.aborted) return;
      // A stream that a proxy or a stopping daemon closes cleanly lacks only its last message.
      if (!isDisconnection(error) && !/EndStreamResponse|incomplete envelope/.test(String(error))) {
        return report({ phase: "failed", warning: messageOf(error) });
      }
      report({ phase: "reconnecting", warning });
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

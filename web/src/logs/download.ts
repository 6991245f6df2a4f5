import { batch } from "../api/clients";
import type { LogSource } from "./follow";

const KEEP_URL_MS = 60_000;

/** Saves all of one stream, byte for byte. Returns the daemon's warning if some is missing. */
export async function download(source: LogSource, standardError: boolean): Promise<string> {
  const { id, attempt, container } = source;
  // Each is a blob at once, since a browser can move those to disk.
  const parts: Blob[] = [];
  let warning = "";
  for await (const chunk of batch.readLogs({ id, attempt, container })) {
    warning = chunk.warning || warning;
    if (chunk.position?.standardError === standardError) parts.push(new Blob([chunk.data.slice()]));
  }
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  const name = [id, attempt, container].filter(Boolean).join("-");
  link.download = `${name}.${standardError ? "stderr" : "stdout"}.log`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), KEEP_URL_MS);
  return warning;
}

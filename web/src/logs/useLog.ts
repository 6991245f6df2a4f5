import { useEffect, useState, useSyncExternalStore } from "react";

import { follow, type LogSource, type Reading } from "./follow";
import { LogBuffer } from "./LogBuffer";

const REDRAW_MS = 100;

function onVisibility(listener: () => void) {
  document.addEventListener("visibilitychange", listener);
  return () => document.removeEventListener("visibilitychange", listener);
}

/** Follows one log for the life of the component, which needs a new key for another. */
export function useLog(initial: LogSource, tailBytes: number) {
  const [{ source, buffer }] = useState(() => ({ source: initial, buffer: new LogBuffer() }));
  const [reading, setReading] = useState<Reading>({ phase: "opening" });
  // A browser has six connections to a server, which tabs in the background must not use up.
  const visible = useSyncExternalStore(onVisibility, () => !document.hidden);

  useEffect(() => {
    if (!visible) return;
    const controller = new AbortController();
    let timer: ReturnType<typeof setTimeout> | undefined;
    let latest: Reading;
    void follow(source, tailBytes, buffer, controller.signal, (next) => {
      latest = next;
      timer ??= setTimeout(() => {
        timer = undefined;
        setReading(latest);
      }, REDRAW_MS);
    });
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [source, tailBytes, buffer, visible]);

  return { buffer, reading };
}

import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useMemo, useState } from "react";

import { messageOf } from "../api/clients";
import { count, number, sentence } from "../format";
import { Choice } from "../ui/Choice";
import { Menu } from "../ui/Menu";
import { Empty, Loading, Notice } from "../ui/notices";
import { download } from "./download";
import type { LogSource } from "./follow";
import type { Line } from "./LogBuffer";
import { LogLines } from "./LogLines";
import { useLog } from "./useLog";

const PHASES = {
  opening: "Opening",
  following: "Following",
  reconnecting: "Reconnecting",
  ended: "Ended",
  failed: "Stopped",
};

interface Props {
  source: LogSource;
  tailBytes: number;
  /** Absent if no more would be kept. */
  onMore?: () => void;
  search: string;
  setSearch: (search: string) => void;
  /** Controls that choose the source. */
  children: ReactNode;
}

function patternOf(search: string): RegExp | undefined {
  return search ? new RegExp(search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i") : undefined;
}

export function LogView({ source, tailBytes, onMore, search, setSearch, children }: Props) {
  const { buffer, reading } = useLog(source, tailBytes);
  const [stream, setStream] = useState<"both" | "stdout" | "stderr">("both");
  const [onlyMatches, setOnlyMatches] = useState(false);
  const [target, setTarget] = useState<{ line: Line }>();
  const saving = useMutation({ mutationFn: (stderr: boolean) => download(source, stderr) });

  const pattern = useMemo(() => patternOf(search), [search]);
  const { lines, matches } = useMemo(() => {
    const all = buffer.lines.filter(
      (line) => stream === "both" || line.standardError === (stream === "stderr"),
    );
    const found = pattern ? all.filter((line) => pattern.test(line.text)) : [];
    return { lines: pattern && onlyMatches ? found : all, matches: found };
    // The buffer changes in place, and a new `reading` tells of that.
    // eslint-disable-next-line react-hooks/exhaustive-deps
  }, [buffer, reading, stream, pattern, onlyMatches]);

  const current = target ? matches.indexOf(target.line) : -1;
  const step = (by: 1 | -1) => {
    const line = matches.at((current < 0 ? Math.min(by, 0) : current + by) % matches.length);
    setTarget(line && { line });
  };
  const problem = saving.error ? messageOf(saving.error) : saving.data || reading.warning;
  const over = reading.phase === "ended" || reading.phase === "failed";

  return (
    <section className="card flush" aria-label="Log">
      <div className="toolbar">
        {children}
        <Choice
          label="Stream"
          value={stream}
          options={{ both: "Both", stdout: "stdout", stderr: "stderr" }}
          onChange={setStream}
        />
        <input
          type="search"
          aria-label="Search the log"
          placeholder="Search the log"
          value={search}
          onChange={(event) => setSearch(event.target.value)}
          onKeyDown={(event) => event.key === "Enter" && step(event.shiftKey ? -1 : 1)}
        />
        {pattern && (
          <>
            <span className="muted" role="status">
              {current >= 0 && `${number(current + 1)} of `}
              {count(matches.length, "line")}
            </span>
            <button aria-label="Previous match" onClick={() => step(-1)}>
              ↑
            </button>
            <button aria-label="Next match" onClick={() => step(1)}>
              ↓
            </button>
            <button aria-pressed={onlyMatches} onClick={() => setOnlyMatches(!onlyMatches)}>
              Only matches
            </button>
          </>
        )}
        <span className="spacer" />
        <span className={`dot ${reading.phase === "following" ? "running" : "cancelled"} muted`}>
          {PHASES[reading.phase]}
        </span>
        <Menu label={saving.isPending ? "Downloading…" : "Download"} right>
          {(close) =>
            [false, true].map((stderr) => (
              <button
                key={String(stderr)}
                disabled={saving.isPending}
                onClick={() => {
                  saving.mutate(stderr);
                  close();
                }}
              >
                All of {stderr ? "stderr" : "stdout"}
              </button>
            ))
          }
        </Menu>
      </div>
      {problem && <Notice tone="warn">{sentence(problem)}</Notice>}
      {(buffer.beganLate || buffer.overflowed) && (
        <Notice tone="info">
          Only the last {count(buffer.lines.length, "line")} are shown and searched. A download has
          all.{" "}
          {onMore && !buffer.overflowed && (
            <button className="link" onClick={onMore}>
              Load more
            </button>
          )}
        </Notice>
      )}
      {lines.length > 0 ? (
        <LogLines
          lines={lines}
          longestLine={buffer.longestLine}
          showContainers={source.containers.length > 1 && !source.container}
          pattern={pattern}
          target={current >= 0 ? target : undefined}
        />
      ) : reading.phase === "opening" ? (
        <Loading />
      ) : (
        <Empty
          title={buffer.lines.length > 0 ? "No such lines" : over ? "No output" : "No output yet"}
        />
      )}
    </section>
  );
}

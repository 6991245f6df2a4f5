import { useLayoutEffect, useRef, useState } from "react";

import { LineText } from "./LineText";
import type { Line } from "./LogBuffer";

const LINE_PX = 18; // As in logs.css.
const LINES_DRAWN = 160;
const LINES_ABOVE = 30;

interface Props {
  lines: Line[];
  longestLine: number;
  showContainers: boolean;
  pattern?: RegExp;
  /** The line to bring into view, each time that this is a new object. */
  target?: { line: Line };
}

/** Draws only the lines in view. It keeps to the end while it is scrolled there. */
export function LogLines({ lines, longestLine, showContainers, pattern, target }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const [top, setTop] = useState(0);
  const [atEnd, setAtEnd] = useState(true);
  const shownTarget = useRef<Props["target"]>(undefined);
  /** The line at the top, and its index then. */
  const anchor = useRef<{ line?: Line; index: number }>({ index: 0 });

  const noteScroll = () => {
    const { scrollTop, scrollHeight, clientHeight } = box.current!;
    const index = Math.floor(scrollTop / LINE_PX);
    anchor.current = { line: lines[index], index };
    setTop(index);
    setAtEnd(scrollHeight - scrollTop - clientHeight < LINE_PX);
  };

  useLayoutEffect(() => {
    const element = box.current!;
    const { line, index } = anchor.current;
    if (target && target !== shownTarget.current) {
      shownTarget.current = target;
      element.scrollTop = lines.indexOf(target.line) * LINE_PX - element.clientHeight / 2;
    } else if (atEnd) {
      element.scrollTop = element.scrollHeight;
    } else if (line && lines[index] !== line) {
      // Lines above have gone, and the reader is to stay on the same one.
      const moved = lines.findIndex((other) => other.serial >= line.serial) - index;
      element.scrollTop += moved * LINE_PX;
    }
    noteScroll();
    // Only a change of these may scroll, or the reader could never leave the end.
    // eslint-disable-next-line react-hooks/exhaustive-deps
  }, [lines, target]);

  const first = Math.max(0, Math.min(top, lines.length) - LINES_ABOVE);
  return (
    <div className="log-frame">
      <div className="log" ref={box} tabIndex={0} role="log" aria-live="off" onScroll={noteScroll}>
        <div
          style={{
            height: lines.length * LINE_PX,
            paddingTop: first * LINE_PX,
            minWidth: `${longestLine + 4}ch`,
          }}
        >
          {lines.slice(first, first + LINES_DRAWN).map((line) => (
            <div
              key={line.serial}
              className={line.standardError ? "line stderr" : "line"}
              aria-current={line === target?.line || undefined}
            >
              {showContainers && <span className="container">{line.container}</span>}
              <LineText line={line} pattern={pattern} />
            </div>
          ))}
        </div>
      </div>
      {!atEnd && (
        <button className="to-end" onClick={() => box.current?.scrollTo(0, lines.length * LINE_PX)}>
          ↓ To the end
        </button>
      )}
    </div>
  );
}

import type { CSSProperties } from "react";

import { PLAIN, type Style } from "./ansi";
import type { Line } from "./LogBuffer";

function css({ colour, background, bold, faint, italic, underline }: Style): CSSProperties {
  return {
    color: colour,
    // Thinned, since the job cannot know which theme its text is shown in.
    background: background && `color-mix(in srgb, ${background} 25%, transparent)`,
    fontWeight: bold ? "bold" : undefined,
    opacity: faint ? 0.7 : undefined,
    fontStyle: italic ? "italic" : undefined,
    textDecoration: underline ? "underline" : undefined,
  };
}

/** A line in its colours, with each match of `pattern` marked, also one that spans colours. */
export function LineText({ line, pattern }: { line: Line; pattern?: RegExp }) {
  const { text, runs = [] } = line;
  const matches = pattern ? [...text.matchAll(new RegExp(pattern, "gi"))] : [];
  const marks = matches.map((match) => [match.index, match.index + match[0].length] as const);
  if (runs.length === 0 && marks.length === 0) return text;

  const ends = [...new Set([...runs.map((run) => run.end), ...marks.flat(), text.length])];
  return ends
    .sort((a, b) => a - b)
    .map((end, index) => {
      const start = ends[index - 1] ?? 0;
      const Tag = marks.some(([from, to]) => from < end && end <= to) ? "mark" : "span";
      return (
        <Tag key={end} style={css(runs.find((run) => run.end >= end)?.style ?? PLAIN)}>
          {text.slice(start, end)}
        </Tag>
      );
    });
}

// Turns a terminal's escape sequences into runs of styled text. Those that set no style are dropped.

export interface Style {
  colour?: string;
  background?: string;
  bold?: boolean;
  faint?: boolean;
  italic?: boolean;
  underline?: boolean;
}

/** The style of a line's text up to `end`. */
export interface Run {
  end: number;
  style: Style;
}

export const PLAIN: Style = {};

/* eslint-disable no-control-regex */
const ESCAPE = /\x1b(?:\[([0-?]*)[ -/]*([@-~]|$)|\][^\x07\x1b]*(?:\x07|\x1b\\)?|[ -/]*[0-~]?)/g;
const CONTROL = /[\x00-\x08\x0b-\x1a\x1c-\x1f\x7f]/g;
/* eslint-enable no-control-regex */

const SWITCHES: Record<number, Style> = {
  1: { bold: true },
  2: { faint: true },
  3: { italic: true },
  4: { underline: true },
  22: { bold: false, faint: false },
  23: { italic: false },
  24: { underline: false },
  39: { colour: undefined },
  49: { background: undefined },
};

function indexedColour(index: number): string {
  // The theme has one shade of each, which can be read on its background.
  if (index < 16) return `var(--ansi-${index % 8})`;
  const level = (n: number) => (n === 0 ? 0 : 55 + n * 40);
  if (index >= 232) return `rgb(${`${8 + (index - 232) * 10} `.repeat(3)})`;
  const cube = index - 16;
  return `rgb(${[36, 6, 1].map((step) => level(Math.floor(cube / step) % 6)).join(" ")})`;
}

function applyCodes(before: Style, parameters: string): Style {
  let style = before;
  const codes = parameters.split(/[;:]/).map(Number);
  for (let code = codes.shift(); code !== undefined; code = codes.shift()) {
    const part = [3, 9].includes(Math.floor(code / 10)) ? "colour" : "background";
    if (code === 0) {
      style = PLAIN;
    } else if (code in SWITCHES) {
      style = { ...style, ...SWITCHES[code] };
    } else if (code === 38 || code === 48) {
      const colour =
        codes.shift() === 5
          ? indexedColour(codes.shift() ?? 0)
          : `rgb(${codes.splice(0, 3).join(" ")})`;
      style = { ...style, [part]: colour };
    } else if ([3, 4, 9, 10].includes(Math.floor(code / 10))) {
      style = { ...style, [part]: indexedColour(code % 10) };
    }
  }
  return style;
}

/** Reads one line, which begins in the style that the one before ended in. */
export function parseLine(line: string, first: Style): { text: string; runs?: Run[]; last: Style } {
  if (first === PLAIN && !line.includes("\x1b"))
    return { text: line.replace(CONTROL, ""), last: first };
  const runs: Run[] = [];
  let [text, style, read] = ["", first, 0];
  const takeUpTo = (index: number) => {
    if (index === read) return;
    text += line.slice(read, index).replace(CONTROL, "");
    runs.push({ end: text.length, style });
  };
  for (const match of line.matchAll(ESCAPE)) {
    takeUpTo(match.index);
    read = match.index + match[0].length;
    if (match[2] === "m") style = applyCodes(style, match[1] ?? "");
  }
  takeUpTo(line.length);
  return { text, runs, last: style };
}

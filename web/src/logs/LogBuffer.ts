import type { LogPosition } from "@proto/armadad/control_pb";

import { parseLine, PLAIN, type Run, type Style } from "./ansi";

export const MAX_LINES = 200_000;
const MAX_CHARACTERS = 32 << 20;
/** A longer line is broken. */
const MAX_LINE_LENGTH = 4000;

export interface Line {
  /** Rises from line to line. */
  serial: number;
  container: string;
  standardError: boolean;
  text: string;
  runs?: Run[];
}

/** How far one stream of one container has been read. */
interface Stream {
  container: string;
  standardError: boolean;
  offset: bigint;
  decoder: TextDecoder;
  style: Style;
  /** It was joined in the middle, so its first line is no whole one. */
  torn: boolean;
  /** The line whose end has yet to come, and its text with escapes. */
  open?: Line;
  raw: string;
}

/** What a terminal would leave of a line that a progress bar has written over. */
function afterLastReturn(raw: string): string {
  let end = raw.length;
  while (raw[end - 1] === "\r") end--;
  return end === 0 ? raw.slice(0, 1) : raw.slice(raw.lastIndexOf("\r", end - 1) + 1, end + 1);
}

/** The latest lines of one attempt, in the order that they arrived. */
export class LogBuffer {
  lines: Line[] = [];
  /** Whether reading began after the start of a stream. */
  beganLate = false;
  /** Whether lines were dropped to stay within bounds. */
  overflowed = false;
  longestLine = 0;
  private readonly streams = new Map<string, Stream>();
  private characters = 0;
  private serial = 0;

  startAt(container: string, standardError: boolean, offset: bigint) {
    Object.assign(this.stream(container, standardError), { offset, torn: offset > 0n });
    this.beganLate ||= offset > 0n;
  }

  /** Where to read on from. */
  positions(attempt: number) {
    return [...this.streams.values()].map(({ container, standardError, offset }) => ({
      attempt,
      container,
      standardError,
      offset,
    }));
  }

  append(position: LogPosition, data: Uint8Array) {
    const stream = this.stream(position.container, position.standardError);
    stream.offset = position.offset + BigInt(data.length);
    let text = stream.decoder.decode(data, { stream: true });
    if (stream.torn) text = text.slice(text.indexOf("\n") + 1);
    stream.torn = false;
    const pieces = text.split("\n");
    pieces.forEach((piece, index) => this.extend(stream, piece, index < pieces.length - 1));
    this.trim();
  }

  private stream(container: string, standardError: boolean): Stream {
    const key = `${standardError} ${container}`;
    let stream = this.streams.get(key);
    if (!stream) {
      const fresh = { offset: 0n, decoder: new TextDecoder(), style: PLAIN, torn: false, raw: "" };
      this.streams.set(key, (stream = { container, standardError, ...fresh }));
    }
    return stream;
  }

  private extend(stream: Stream, piece: string, ended: boolean) {
    if (!piece && !ended) return;
    let raw = afterLastReturn(stream.raw + piece);
    while (raw.length > MAX_LINE_LENGTH) {
      // Before an escape sequence, rather than inside it.
      const escape = raw.lastIndexOf("\x1b", MAX_LINE_LENGTH);
      const end = escape > MAX_LINE_LENGTH - 40 ? escape : MAX_LINE_LENGTH;
      this.write(stream, raw.slice(0, end), true);
      raw = raw.slice(end);
    }
    this.write(stream, raw, ended);
  }

  private write(stream: Stream, raw: string, ended: boolean) {
    const { container, standardError } = stream;
    const line = stream.open ?? { serial: this.serial++, container, standardError, text: "" };
    if (!stream.open) this.lines.push(line);
    const { text, runs, last } = parseLine(raw, stream.style);
    this.characters += text.length - line.text.length;
    this.longestLine = Math.max(this.longestLine, text.length);
    line.text = text;
    line.runs = runs;
    stream.open = ended ? undefined : line;
    stream.raw = ended ? "" : raw;
    if (ended) stream.style = last;
  }

  private trim() {
    let gone = 0;
    while (this.lines.length - gone > MAX_LINES || this.characters > MAX_CHARACTERS) {
      this.characters -= this.lines[gone++]!.text.length;
    }
    if (gone === 0) return;
    this.lines = this.lines.slice(gone);
    this.overflowed = true;
    for (const stream of this.streams.values()) {
      if (stream.open && stream.open.serial < this.lines[0]!.serial) stream.open = undefined;
    }
  }
}

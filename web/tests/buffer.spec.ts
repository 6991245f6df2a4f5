// The log's buffer by itself, with no browser.

import { create } from "@bufbuild/protobuf";
import { expect, test } from "@playwright/test";
import { LogPositionSchema } from "@proto/armadad/control_pb";

import { LogBuffer, MAX_LINES } from "../src/logs/LogBuffer";

function bufferOf(text: string, chunkBytes: number): LogBuffer {
  const buffer = new LogBuffer();
  const bytes = new TextEncoder().encode(text);
  for (let offset = 0; offset < bytes.length; offset += chunkBytes) {
    const position = create(LogPositionSchema, { offset: BigInt(offset) });
    buffer.append(position, bytes.subarray(offset, offset + chunkBytes));
  }
  return buffer;
}

const CASES: [string, string, string[]][] = [
  ["keeps empty lines and an open one", "a\n\nb", ["a", "", "b"]],
  ["joins the bytes of a character", "é€\n", ["é€"]],
  ["takes CRLF for an end of line", "a\r\n\r\nb\r\n", ["a", "", "b"]],
  ["leaves the last state of a progress bar", "1%\r50%\r100%\n", ["100%"]],
  ["drops escapes and controls", "\x1b[2K\x1b[1;38;5;208ma\x1b]0;title\x07b\x00\x1b(B\n", ["ab"]],
  ["breaks a very long line", "x".repeat(4001), ["x".repeat(4000), "x"]],
];

for (const [name, text, lines] of CASES) {
  test(`${name}, however it is cut`, () => {
    for (const chunkBytes of [1, 3, 10_000]) {
      expect(bufferOf(text, chunkBytes).lines.map((line) => line.text)).toEqual(lines);
    }
  });
}

test("keeps only the latest lines", () => {
  const buffer = bufferOf(`old\n${"new\n".repeat(MAX_LINES)}`, 1 << 16);
  expect([buffer.lines.length, buffer.lines[0]?.text]).toEqual([MAX_LINES, "new"]);
  expect(buffer.overflowed).toBe(true);
});

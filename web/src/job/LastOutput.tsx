import { create } from "@bufbuild/protobuf";
import { LogPositionSchema } from "@proto/armadad/control_pb";
import { useQuery } from "@tanstack/react-query";
import { Link } from "wouter";

import { monitor } from "../api/clients";
import { LineText } from "../logs/LineText";
import { type Line, LogBuffer } from "../logs/LogBuffer";
import { jobPath } from "../paths";
import { Card } from "../ui/Card";

const TAIL_BYTES = 8 << 10;
const LINES_OF_A_STREAM = 6;

async function readLastLines(id: string, signal: AbortSignal): Promise<Line[]> {
  const buffer = new LogBuffer();
  const request = { ids: [id], tailBytes: TAIL_BYTES, attemptsWithOutput: 1 };
  for await (const { tails } of monitor.readAttempts(request, { signal })) {
    for (const { container, standardError, offset, data } of tails) {
      buffer.startAt(container, standardError, offset);
      buffer.append(create(LogPositionSchema, { container, standardError, offset }), data);
    }
  }
  return [false, true].flatMap((stderr) =>
    buffer.lines.filter((line) => line.standardError === stderr).slice(-LINES_OF_A_STREAM),
  );
}

/** How the log of a job that has ended ends, which most often tells why it failed. */
export function LastOutput({ id }: { id: string }) {
  const { data: lines } = useQuery({
    queryKey: ["last output", id],
    queryFn: ({ signal }) => readLastLines(id, signal),
    staleTime: Infinity,
  });
  if (!lines?.length) return null;
  return (
    <Card title="Last output" aside={<Link href={`${jobPath(id)}?tab=log`}>The whole log</Link>}>
      <div className="log excerpt" tabIndex={0}>
        {lines.map((line) => (
          <div key={line.serial} className={line.standardError ? "line stderr" : "line"}>
            <LineText line={line} />
          </div>
        ))}
      </div>
    </Card>
  );
}

import { useState } from "react";

import { Empty } from "../ui/notices";
import { useParameters } from "../ui/useParameters";
import { LogView } from "./LogView";

const FIRST_TAIL_BYTES = 1 << 20;
const LONGEST_TAIL_BYTES = 16 << 20;

interface Props {
  id: string;
  attempts: number;
  containers: string[];
  ended: boolean;
}

/** The log of the latest attempt, unless the user has chosen another. */
export function LogTab({ id, attempts, containers, ended }: Props) {
  const [parameters, change] = useParameters();
  const [tailBytes, setTailBytes] = useState(FIRST_TAIL_BYTES);
  const [search, setSearch] = useState("");
  if (attempts === 0) {
    return (
      <div className="card">
        <Empty
          title={ended ? "It never ran, so it has no log" : "Its log appears once it starts"}
        />
      </div>
    );
  }
  const numbers = Array.from({ length: attempts }, (_, index) => index + 1);
  const attempt = numbers.find((n) => String(n) === parameters.get("attempt")) ?? attempts;
  const container = containers.find((name) => name === parameters.get("container")) ?? "";
  return (
    <LogView
      key={`${attempt} ${container} ${tailBytes}`}
      source={{ id, attempt, containers, container }}
      tailBytes={tailBytes}
      search={search}
      setSearch={setSearch}
      onMore={tailBytes < LONGEST_TAIL_BYTES ? () => setTailBytes(tailBytes * 4) : undefined}
    >
      {attempts > 1 && (
        <select
          aria-label="Attempt"
          value={attempt}
          onChange={(event) => change({ attempt: event.target.value })}
        >
          {numbers.map((n) => (
            <option key={n} value={n}>
              Attempt {n}
            </option>
          ))}
        </select>
      )}
      {containers.length > 1 && (
        <select
          aria-label="Container"
          value={container}
          onChange={(event) => change({ container: event.target.value })}
        >
          <option value="">All containers</option>
          {containers.map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      )}
    </LogView>
  );
}

import {
  type RemoteSummary as Remote,
  RemoteSummary_Health as State,
} from "@proto/armadad/remotes_pb";

import { remotes } from "../api/clients";
import { useLive } from "../api/live";
import { Card } from "../ui/Card";
import { Loaded } from "../ui/notices";
import { type Column, numberColumn, Table, textColumn } from "../ui/Table";
import { Ago } from "../ui/Time";
import { Health } from "./cells";

// Each listing calls every remote.
const REFRESH_MS = 10_000;

const COLUMNS: Column<Remote>[] = [
  textColumn("Remote", (remote) => remote.name),
  {
    ...textColumn<Remote>("Health", (remote) => State[remote.health]),
    cell: ({ health, problem }) => <Health state={State[health]} notes={[problem]} />,
  },
  textColumn("Address", (remote) => remote.address),
  numberColumn("Waiting", (remote) => remote.waiting),
  numberColumn("Unconfirmed", (remote) => remote.unconfirmed),
  numberColumn("Queued", (remote) => remote.queued),
  numberColumn("Running", (remote) => remote.running),
  numberColumn("Cancelling", (remote) => remote.cancelling),
  { id: "heard", header: "Last heard", cell: (remote) => <Ago us={remote.heardUs} /> },
];

export function Remotes() {
  const query = useLive(
    ["remotes"],
    (signal) => remotes.listRemotes({}, { signal }),
    () => REFRESH_MS,
  );
  return (
    <Card title="Remotes">
      <Loaded query={query}>
        {({ remotes: rows }) =>
          rows.length > 0 ? (
            <Table label="Remotes" rows={rows} columns={COLUMNS} keyOf={(remote) => remote.name} />
          ) : (
            <p className="muted">
              None. <code>armadactl remote add</code> lets this daemon forward jobs to another
              control plane.
            </p>
          )
        }
      </Loaded>
    </Card>
  );
}

import type { Viewer } from "@proto/armadad/lookout_pb";

import { Empty } from "../ui/notices";
import { useTitle } from "../ui/useTitle";
import { Executors } from "./Executors";
import { Nodes } from "./Nodes";
import { Pools } from "./Pools";
import { Remotes } from "./Remotes";

export function ClusterPage({ viewer }: { viewer: Viewer }) {
  useTitle("Cluster");
  if (!viewer.local && !viewer.permissions.includes("watch_all_events")) {
    return (
      <Empty title="You may not see the cluster">
        <p>
          Executors and nodes need the permission <code>watch_all_events</code>, which {viewer.user}{" "}
          lacks.
        </p>
      </Empty>
    );
  }
  return (
    <>
      <h1 className="unseen">Cluster</h1>
      <Pools />
      <Executors />
      <Nodes />
      {viewer.local && <Remotes />}
    </>
  );
}

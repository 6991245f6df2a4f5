import { Link } from "wouter";

import { jobsPath } from "../paths";
import { Card } from "../ui/Card";
import { Facts } from "../ui/Facts";

const GIT = "armadactl/git";
const COMMIT = `${GIT}Commit`;

/** The git checkout that the job runs in, if it has one. */
export function Checkout({ annotations }: { annotations: Record<string, string> }) {
  const address = annotations[GIT];
  const snapshot = annotations[`${GIT}Snapshot`]?.replace(/^false$/i, "");
  if (!address && !snapshot) return null;
  const pinned = /@([0-9a-f]{40})$/i.exec(address ?? "")?.[1];
  const commit = pinned ?? annotations[COMMIT];
  const alike = pinned ? `@${GIT}.has` : `@${COMMIT}.is`;
  const dirty = annotations[`${GIT}Dirty`] === "true";
  return (
    <Card
      title="Checkout"
      aside={commit && <Link href={jobsPath({ [alike]: commit })}>Jobs of this commit</Link>}
    >
      <Facts
        rows={[
          ["Commit", commit && <span className="mono">{commit}</span>],
          ["Changes", snapshot && (dirty ? "Some that were not committed" : "None")],
          ["Repository", pinned ? address?.slice(0, -pinned.length - 1) : address],
          ["Snapshot", snapshot && <span className="mono">{snapshot}</span>],
          ["Folder", annotations[`${GIT}Folder`]],
        ]}
      />
    </Card>
  );
}

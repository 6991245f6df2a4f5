import { useOverview } from "../api/overview";
import { amount, count, number } from "../format";
import { Card } from "../ui/Card";
import { Facts } from "../ui/Facts";
import { Meter } from "../ui/Meter";
import { Loaded } from "../ui/notices";

export function Pools() {
  return (
    <Loaded query={useOverview()}>
      {({ pools }) => (
        <div className="tiles">
          {pools.map(({ name, nodes, unreadyNodes, resources }) => (
            <Card
              key={name}
              title={`Pool ${name}`}
              aside={
                <span className="muted">
                  {count(nodes, "node")}
                  {unreadyNodes > 0 && `, ${number(unreadyNodes)} not ready`}
                </span>
              }
            >
              <Facts
                rows={resources.map(({ name: resource, used, capacity }) => [
                  resource,
                  capacity > 0n && (
                    <Meter fraction={Number(used) / Number(capacity)}>
                      {amount(resource, used)} / {amount(resource, capacity)}
                    </Meter>
                  ),
                ])}
              />
            </Card>
          ))}
        </div>
      )}
    </Loaded>
  );
}

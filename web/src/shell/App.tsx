import { lazy, Suspense, useEffect } from "react";
import { Link, Route, Switch, useLocation } from "wouter";

import { disconnectedSince } from "../api/clients";
import { useViewer } from "../api/live";
import { ClusterPage } from "../cluster/ClusterPage";
import { timestamp } from "../format";
import { JobPage } from "../job/JobPage";
import { JobsPage } from "../jobs/JobsPage";
import { refusal } from "../session/credentials";
import { SignIn } from "../session/SignIn";
import { SetPage } from "../sets/SetPage";
import { SetsPage } from "../sets/SetsPage";
import { inUtc } from "../settings";
import { useStore } from "../store";
import { Empty, Loaded, Loading } from "../ui/notices";
import { Header } from "./Header";
import { PageBoundary } from "./PageBoundary";

const QueuesPage = lazy(() => import("../queues/QueuesPage"));

export function App() {
  const refused = useStore(refusal);
  return refused ? <SignIn reason={refused.reason} /> : <Pages />;
}

function Pages() {
  const viewer = useViewer();
  const [path] = useLocation();
  const utc = useStore(inUtc);
  useEffect(() => {
    scrollTo(0, 0);
  }, [path]);
  return (
    <>
      <a className="skip" href="#page">
        Skip to the page
      </a>
      <Header viewer={viewer.data} />
      <Disconnected local={viewer.data?.local ?? false} />
      <main id="page" tabIndex={-1}>
        <PageBoundary key={`${path} ${utc}`}>
          <Suspense fallback={<Loading />}>
            <Loaded query={viewer}>
              {(known) => (
                <Switch>
                  <Route path="/" component={JobsPage} />
                  <Route path="/jobs/:id">{({ id }) => <JobPage id={id} />}</Route>
                  <Route path="/sets" component={SetsPage} />
                  <Route path="/set" component={SetPage} />
                  <Route path="/queues" component={QueuesPage} />
                  <Route path="/cluster">
                    <ClusterPage viewer={known} />
                  </Route>
                  <Route>
                    <Empty title="There is no such page">
                      <Link href="/">Show the jobs</Link>
                    </Empty>
                  </Route>
                </Switch>
              )}
            </Loaded>
          </Suspense>
        </PageBoundary>
      </main>
    </>
  );
}

function Disconnected({ local }: { local: boolean }) {
  const since = useStore(disconnectedSince);
  if (since === undefined) return null;
  return (
    <div className="disconnected" role="alert">
      <strong>Disconnected</strong> since {timestamp(since * 1000).slice(11)}, and trying again.
      What you see may be out of date.
      {local && (
        <>
          {" "}
          If the daemon has stopped, run <code>armadactl lookout</code>.
        </>
      )}
    </div>
  );
}

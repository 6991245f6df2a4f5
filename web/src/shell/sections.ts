/** The parts of the site. Each `key` goes there after "g". */
export const SECTIONS = [
  { label: "Jobs", path: "/", key: "j", covers: /^\/(jobs\/|$)/ },
  { label: "Job sets", path: "/sets", key: "s", covers: /^\/set/ },
  { label: "Queues", path: "/queues", key: "q", covers: /^\/queues/ },
  { label: "Cluster", path: "/cluster", key: "c", covers: /^\/cluster/ },
];

#pragma once

// The tables of the views.

#include <array>

namespace armada {

// Each table but the first, and each column, needs its field in armadad/history.proto.
//
// A context must leave no trace once it is deleted. SQLite zeroes a deleted row, but not the copies
// that it left when it moved between pages; overflow pages do not move so. `padding` gives the row
// a length at which only its first 489 bytes are not in those (see SQLite's file format).
//
// A job's first event is found from its row, which spares a large submit the index of the others.
inline constexpr std::array kViewMigrations = {R"(
  CREATE TABLE source(log_id TEXT);
  INSERT INTO source VALUES ('');
  CREATE TABLE progress(position INTEGER, last_event INTEGER, last_prune INTEGER);
  INSERT INTO progress VALUES (0, 0, 0);
  CREATE TABLE queues(name TEXT PRIMARY KEY, priority_factor REAL, cordoned INTEGER, definition BLOB,
                      retry_policies TEXT);
  CREATE TABLE nodes(id INTEGER PRIMARY KEY, name TEXT, executor TEXT, pool TEXT, definition BLOB);
  CREATE TABLE job_sets(id INTEGER PRIMARY KEY, name TEXT, queue TEXT, unfinished INTEGER,
                        pruned_through INTEGER, UNIQUE(name, queue));
  CREATE TABLE submits(first_job INTEGER PRIMARY KEY, job_count INTEGER, id TEXT, owner TEXT,
                       from_network INTEGER, time_us INTEGER, users INTEGER);
  CREATE INDEX submits_unused ON submits(time_us) WHERE users = 0;
  CREATE INDEX submits_by_id ON submits(id) WHERE id IS NOT NULL;
  CREATE TABLE contexts(submit INTEGER PRIMARY KEY,
                        padding BLOB AS (zeroblob(489 + 4091 - (length(body) + 15) % 4092)) STORED,
                        body BLOB);
  CREATE TABLE specs(id INTEGER PRIMARY KEY, users INTEGER, name TEXT, item BLOB);
  CREATE TABLE jobs(number INTEGER PRIMARY KEY, id BLOB, job_set INTEGER, submit INTEGER,
                    spec INTEGER, client_id TEXT, external_uri TEXT, state INTEGER,
                    priority INTEGER, attempts INTEGER, submitted_us INTEGER, changed_us INTEGER,
                    cancelled_us INTEGER, cancel_user TEXT, cancel_reason TEXT, end_reason TEXT,
                    requeued INTEGER DEFAULT 0, skip INTEGER, gang INTEGER, hold INTEGER,
                    array_first INTEGER, array_index INTEGER, array_item BLOB, supersedes INTEGER,
                    superseded_by INTEGER, first_event INTEGER, remote TEXT, remote_id TEXT);
  CREATE TABLE holds(number INTEGER PRIMARY KEY, conditions BLOB);
  CREATE INDEX jobs_skipped ON jobs(hold) WHERE skip != 0 AND superseded_by IS NULL;
  CREATE INDEX jobs_by_id ON jobs(id);
  CREATE INDEX jobs_by_set ON jobs(job_set);
  CREATE INDEX jobs_by_state ON jobs(state);
  CREATE INDEX jobs_by_client_id ON jobs(client_id) WHERE client_id IS NOT NULL;
  CREATE INDEX jobs_by_uri ON jobs(external_uri, job_set) WHERE external_uri IS NOT NULL;
  CREATE TABLE runs(job INTEGER, attempt INTEGER, id BLOB, node INTEGER, leased_us INTEGER,
                    started_us INTEGER, outcome BLOB, preempt_user TEXT, preempt_reason TEXT,
                    detail BLOB, PRIMARY KEY(job, attempt)) WITHOUT ROWID;
  CREATE INDEX runs_by_id ON runs(id);
  CREATE TABLE events(job_set INTEGER, number INTEGER, kind INTEGER, job INTEGER, time_us INTEGER,
                      value INTEGER, requestor TEXT, detail BLOB,
                      PRIMARY KEY(job_set, number)) WITHOUT ROWID;
  CREATE INDEX later_events_by_job ON events(job) WHERE kind != 0;
  CREATE TABLE pruned_client_ids(number INTEGER PRIMARY KEY, id BLOB, queue TEXT, client_id TEXT,
                                 submitted_us INTEGER);
  CREATE INDEX pruned_by_client_id ON pruned_client_ids(client_id);
  CREATE TABLE spark_runs(id INTEGER PRIMARY KEY, ident TEXT, token BLOB, job_set INTEGER,
                          active INTEGER, deleted INTEGER, halt BLOB, plan BLOB);
  CREATE INDEX spark_runs_by_ident ON spark_runs(ident);
  CREATE INDEX spark_runs_by_token ON spark_runs(token) WHERE token IS NOT NULL;
  CREATE INDEX spark_runs_by_set ON spark_runs(job_set);
  CREATE INDEX spark_runs_active ON spark_runs(id) WHERE active;
  CREATE TABLE spark_tasks(id INTEGER PRIMARY KEY, run INTEGER, state INTEGER, progress BLOB);
  CREATE INDEX spark_tasks_by_run ON spark_tasks(run);
)"};

}  // namespace armada

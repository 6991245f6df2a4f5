armada_library(daemon_server
  SOURCES
    access.cc access_rules.cc
    fleet_listing.cc monitor_hold_ups.cc monitor_jobs.cc monitor_overview.cc runtime_choice.cc
    armada_bulk.cc armada_executors.cc armada_logs.cc armada_retry_policies.cc
    link_files.cc remote_logs.cc
    kept_logs.cc log_lines.cc log_marks.cc node_lookup.cc retry_policy_forms.cc
    armada_control.cc armada_events.cc armada_forms.cc armada_queries.cc armada_queues.cc
    armada_reports.cc batch_control.cc batch_logs.cc batch_queries.cc batch_submit.cc
    daemon_control.cc deduplication.cc event_forms.cc queue_settings.cc selection.cc submit.cc
    link_session.cc
    files.cc methods.cc summary.cc
    join_tokens.cc joining.cc place_choice.cc remote_methods.cc
    batch_rerun.cc hold_planner.cc rerun.cc submission_writer.cc
  PUBLIC control_protos daemon_cluster daemon_executor daemon_federation daemon_host daemon_rpc
  PRIVATE core_codec core_tls join_protos daemon_logging
          admin_protos fleet_protos monitor_protos remotes_protos report_protos unparsed_protos)

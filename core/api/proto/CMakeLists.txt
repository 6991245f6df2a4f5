# Apart from the rest, so that the engine and the supervisor never compile the pod spec.
armada_protos(common_protos SOURCES armada/common.proto armadad/types.proto)

armada_protos(armada_protos
  SOURCES
    k8s/ingress.proto k8s/intstr.proto k8s/meta.proto k8s/pod.proto k8s/quantity.proto
    k8s/service.proto k8s/volumes.proto
    armada/event.proto armada/job.proto armada/queue.proto armada/submit.proto
  PUBLIC common_protos)

armada_protos(admin_protos
  SOURCES
    armada/binoculars.proto armada/executor.proto armada/node.proto armada/retry_policy.proto
    armadad/nodes.proto k8s/pod_logs.proto
  PUBLIC armada_protos)

armada_protos(control_protos SOURCES armadad/control.proto PUBLIC common_protos)
armada_protos(unparsed_protos SOURCES armadad/unparsed.proto)
armada_protos(files_protos SOURCES armadad/files.proto)
armada_protos(fleet_protos SOURCES armadad/fleet.proto)
armada_protos(monitor_protos SOURCES armadad/monitor.proto PUBLIC control_protos)
armada_protos(report_protos SOURCES armada/reports.proto)
armada_protos(log_protos SOURCES armadad/log.proto PUBLIC common_protos)
armada_protos(link_protos SOURCES armadad/link.proto PUBLIC log_protos)
armada_protos(join_protos SOURCES armadad/join.proto)
armada_protos(remotes_protos SOURCES armadad/remotes.proto)
armada_protos(history_protos SOURCES armadad/history.proto)
armada_protos(spark_protos SOURCES armadad/spark.proto)
armada_protos(spark_runs_protos SOURCES armadad/spark_runs.proto)
armada_protos(retention_protos SOURCES armadad/retention.proto)
armada_protos(executor_api_protos
  SOURCES armada/executor_api.proto armada/executor_events.proto
  PUBLIC armada_protos)
armada_protos(lookout_protos SOURCES armadad/lookout.proto PUBLIC control_protos)

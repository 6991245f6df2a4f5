armada_protos(armada_protos
  SOURCES
    k8s/ingress.proto k8s/intstr.proto k8s/meta.proto k8s/pod.proto k8s/quantity.proto
    k8s/service.proto k8s/volumes.proto
    armada/common.proto armada/event.proto armada/job.proto armada/queue.proto armada/submit.proto)

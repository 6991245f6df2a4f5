armada_protos(kubernetes_protos SOURCES objects.proto wire.proto PUBLIC armada_protos)

armada_library(daemon_kubernetes_api
  SOURCES
    attach.cc client.cc credentials.cc frames.cc kubeconfig.cc pacing.cc requests.cc transfer.cc
    watch.cc
  PUBLIC core_base core_http kubernetes_protos Threads::Threads
  PRIVATE core_codec core_login core_os daemon_logging)
target_include_directories(daemon_kubernetes_api SYSTEM PRIVATE ${PC_curl_INCLUDE_DIRS})

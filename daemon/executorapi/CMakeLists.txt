armada_library(daemon_executorapi
  SOURCES executor_api.cc lease_forms.cc poller.cc report_forms.cc
  PUBLIC daemon_server
  PRIVATE core_os executor_api_protos kubernetes_objects)

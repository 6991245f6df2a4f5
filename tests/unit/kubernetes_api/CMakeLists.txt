armada_test(kubernetes_api_test
  SOURCES access_test.cc cluster_test.cc
  LIBRARIES core_codec daemon_kubernetes_cluster)

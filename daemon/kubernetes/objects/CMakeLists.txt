armada_library(kubernetes_objects
  SOURCES exposure.cc job_objects.cc names.cc
  PUBLIC core_spec link_protos)

armada_library(core_config
  SOURCES
    category_reader.cc class_reader.cc kubernetes_reader.cc policy_reader.cc retry_reader.cc
    section.cc
  PUBLIC core_codec core_scheduler
  PRIVATE core_spec dep::re2)

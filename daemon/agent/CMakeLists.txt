armada_library(daemon_agent
  SOURCES agent.cc agent_files.cc agent_settings.cc commands.cc join.cc join_flags.cc runtimes.cc
  PUBLIC core_os
  PRIVATE core_codec core_config core_tls daemon_app daemon_kubernetes_runtime daemon_link
          daemon_machine join_protos daemon_logging)

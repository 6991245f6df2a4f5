add_subdirectory(agent)
add_subdirectory(auth)
add_subdirectory(blobs)
add_subdirectory(cluster)
add_subdirectory(executor)
add_subdirectory(executorapi)
add_subdirectory(federation)
add_subdirectory(host)
add_subdirectory(http)
add_subdirectory(json)
add_subdirectory(kubernetes)
add_subdirectory(link)
add_subdirectory(log)
add_subdirectory(logging)
add_subdirectory(lookout)
add_subdirectory(machine)
add_subdirectory(metrics)
add_subdirectory(notify)
add_subdirectory(postgres)
add_subdirectory(reload)
add_subdirectory(replica)
add_subdirectory(rest)
add_subdirectory(retention)
add_subdirectory(rpc)
add_subdirectory(server)
add_subdirectory(spark)
add_subdirectory(sqlite)
add_subdirectory(supervisor)
add_subdirectory(views)
add_subdirectory(workspace)

armada_library(daemon_app
  SOURCES account_settings.cc daemon.cc log_commands.cc home_lock.cc home_mark.cc log_settings.cc
          lost_records.cc retention_settings.cc runtime_settings.cc server_settings.cc settings.cc
          stop_conditions.cc
  PUBLIC daemon_executorapi daemon_lookout daemon_metrics daemon_reload daemon_retention
         daemon_server daemon_spark
  PRIVATE core_config daemon_replica daemon_rest daemon_logging)

armada_program(armadad SOURCES describe_flags.cc main.cc
  LIBRARIES core_codec core_tls daemon_agent daemon_app CLI11::CLI11 daemon_logging)

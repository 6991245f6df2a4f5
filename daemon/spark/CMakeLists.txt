foreach(name IN ITEMS start.sh template.yaml)
  string(MAKE_C_IDENTIFIER "${name}" variable)
  file(READ "${name}" ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${name}")
endforeach()
configure_file(bundled.cc.in bundled.cc @ONLY)

armada_library(daemon_spark
  SOURCES
    application.cc cluster_jobs.cc cluster_spec.cc conductor.cc driver_output.cc job_template.cc
    master.cc run_forms.cc run_methods.cc run_request.cc run_step.cc run_submit.cc runs_routes.cc
    spark_settings.cc "${CMAKE_CURRENT_BINARY_DIR}/bundled.cc"
  PUBLIC core_config daemon_http daemon_server spark_runs_protos
  PRIVATE core_codec core_git core_http core_os daemon_json daemon_link_core dep::re2
          daemon_logging)

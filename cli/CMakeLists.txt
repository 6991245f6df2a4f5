add_subdirectory(client)
add_subdirectory(completion)
add_subdirectory(doctor)
add_subdirectory(ui)

armada_library(cli_commands
  SOURCES
    attempts.cc junit.cc tally.cc top_command.cc top_view.cc wait_progress.cc wait_summary.cc
    bulk_commands.cc cli.cc config_commands.cc control_commands.cc cordon_commands.cc
    daemon_commands.cc help_commands.cc job_commands.cc job_options.cc job_output.cc
    doctor_command.cc job_schema.cc
    cluster_commands.cc cluster_init.cc prune_command.cc
    fleet_commands.cc fleet_text.cc hold_ups.cc
    login_commands.cc login_host.cc remote_commands.cc remote_file.cc
    queue_commands.cc queue_selection.cc report_commands.cc resource_commands.cc resource_file.cc
    signals.cc simulate_command.cc submission.cc submit_commands.cc wait_commands.cc waiting.cc
    rerun_command.cc outputs_command.cc watch_command.cc workspace.cc lookout_command.cc
    runs_commands.cc
    report_file.cc
  PUBLIC cli_client cli_ui
  PRIVATE cli_completion cli_doctor
          admin_protos core_codec core_git core_simulator core_spec monitor_protos report_protos
          core_config core_tls fleet_protos join_protos lookout_protos remotes_protos retention_protos
          spark_runs_protos)

armada_program(armadactl SOURCES main.cc LIBRARIES cli_commands)
if(ARMADA_STATIC AND NOT ARMADA_SANITIZE)
  # Both spare the loader thousands of relocations, on every command.
  target_link_options(armadactl PRIVATE -static-libstdc++ -static-libgcc -no-pie)
  # The constructor of protobuf's AddDescriptorsRunner. Where a version has none, this does nothing.
  set(eager _ZN6google8protobuf8internal20AddDescriptorsRunnerC1EPKNS1_15DescriptorTableE)
  target_sources(armadactl PRIVATE lazy_descriptors.cc)
  target_compile_definitions(armadactl PRIVATE ARMADA_EAGER_DESCRIPTORS="${eager}")
  target_link_options(armadactl PRIVATE "LINKER:--wrap=${eager}")
endif()

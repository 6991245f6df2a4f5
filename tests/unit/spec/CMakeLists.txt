armada_test(spec_test
  SOURCES codec_test.cc expansion_test.cc job_file_test.cc job_spec_test.cc outline_test.cc
          quantity_test.cc yaml_test.cc
  LIBRARIES core_codec core_spec)
target_compile_definitions(spec_test PRIVATE "ARMADA_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")

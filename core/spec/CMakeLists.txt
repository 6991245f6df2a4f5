armada_library(core_spec
  SOURCES
    ages_and_sizes.cc array.cc command_line.cc outline.cc
    dependencies.cc expansion.cc field_path.cc gang.cc job_file.cc job_spec.cc
    kubernetes_names.cc other_files.cc quantity.cc resources.cc retries.cc runtimes.cc shapes.cc
    validation.cc variables.cc workspace.cc
  PUBLIC armada_protos core_base log_protos
  PRIVATE core_codec)

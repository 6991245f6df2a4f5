armada_library(core_codec
  SOURCES
    decode.cc diagnostics.cc emit.cc encode.cc json.cc json_events.cc read_ahead.cc scalars.cc
    schema.cc syntax_errors.cc unicode.cc yaml.cc yaml_events.cc yaml_reader.cc
  PUBLIC core_base
  PRIVATE dep::protobuf dep::yaml Threads::Threads)

armada_protos(spec_texts_protos SOURCES spec_texts.proto)

armada_library(daemon_lookout
  SOURCES
    connect.cc gateway.cc job_forms.cc job_graph.cc job_search.cc job_table.cc lookout.cc
    lookout_settings.cc queries.cc sessions.cc share_history.cc
  PUBLIC daemon_http daemon_server lookout_protos
  PRIVATE core_codec core_http core_os core_tls daemon_logging spec_texts_protos web_assets)

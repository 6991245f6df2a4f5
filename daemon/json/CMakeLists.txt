armada_dependency(jansson jansson)

armada_library(daemon_json SOURCES json_value.cc PRIVATE dep::jansson)

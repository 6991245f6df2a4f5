armada_library(web_assets SOURCES no_assets.cc)

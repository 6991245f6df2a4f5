armada_library(core_simulator
  SOURCES
    chart.cc export.cc fields.cc read_clusters.cc read_policy.cc read_requirements.cc
    read_workload.cc sampler.cc simulation.cc tally.cc
  PUBLIC core_codec core_engine
  PRIVATE core_config core_spec)

# The control plane's configuration. docs/configuration.md gives the keys, and
# `armadactl cluster init` adds those of the port and of join tokens.
cluster:
  # The name under which executors and users reach the Service.
  advertise: armada.example.com

// Before main, protobuf parses the schema of every linked .proto file, so that types can be looked
// up by name. That is a fifth of a short command's time, and armadactl looks none up. The linker
// sends those calls here (see CMakeLists.txt). A message that needs its schema still loads it.

void SkipEagerDescriptors() asm("__wrap_" ARMADA_EAGER_DESCRIPTORS);
void SkipEagerDescriptors() {}

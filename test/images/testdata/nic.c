// A relocatable ELF object with a .modinfo section is all that modinfo takes a kernel module to be.
static const char license[] __attribute__((section(".modinfo"), used)) = "license=GPL";
static const char name[] __attribute__((section(".modinfo"), used)) = "name=nic";

int init_module(void) { return 0; }

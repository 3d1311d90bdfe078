// What `references.c` refers to. The two functions are identical, so that a linker may fold them.
int external, array[8];
__thread int external_tls, initial_exec_tls = 3;

int produce(const void *pointer) { return pointer != 0; }
int consume(const void *pointer) { return pointer != 0; }
int main(void) { return produce(0); }

#if !__STDC_HOSTED__
void _start(void) {}
void *__tls_get_addr(void *index) { return index; }
void *__aeabi_read_tp(void) { return 0; }
#endif

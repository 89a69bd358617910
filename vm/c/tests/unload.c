/* A host that loads the library as a plug-in, and unloads it while the library's threads are still there. */
#define _POSIX_C_SOURCE 200809L
#include <dlfcn.h>
#include <lanevm.h>
#include <stdio.h>
#include <time.h>

#define CALL(library, name) (__extension__(__typeof__(&name)) dlsym(library, #name))

int main(void) {
    for (int round = 0; round < 3; round++) {
        void *library = dlopen("lib/liblanevm.so", RTLD_NOW);
        lanevm_setting settings[] = {{LANEVM_SET_TIMEOUT_US, 10000000}, {LANEVM_SET_THREADS, 2}};
        lanevm_vm *vm;
        lanevm_outputs *outputs;
        if (!library || CALL(library, lanevm_vm_new)(settings, 2, &vm) ||
            CALL(library, lanevm_eval)(vm, "sum(sin(arange(300000)))", NULL, 0, &outputs)) {
            return 1;
        }
        CALL(library, lanevm_outputs_free)(outputs);
        CALL(library, lanevm_vm_free)(vm);
        dlclose(library);
        nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
        if (!dlopen("lib/liblanevm.so", RTLD_NOW | RTLD_NOLOAD)) {
            return 2;
        }
    }
    puts("still mapped");
}

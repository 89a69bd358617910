// A tour of the C interface: a kernel, an expression, an error, cancellation and, given its path, an ONNX model.
//
//     cc tour.c $(pkg-config --cflags --libs lanevm) -pthread -o tour && ./tour classifier.onnx

#include <inttypes.h>
#include <lanevm.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static void check(lanevm_status status) {
    if (status != LANEVM_OK) {
        fprintf(stderr, "error: %s\n", lanevm_last_error());
        exit(1);
    }
}

static const char SAXPY[] =
    ".program saxpy\n"
    ".param a f32\n"
    ".in    x f32[n]\n"
    ".inout y f32[n]\n"
    "LOOP.PAR i, n\n"
    "  LDG u, x[i]\n"
    "  LDG v, y[i]\n"
    "  FMA v, a, u, v\n"
    "  STG y[i], v\n"
    "END\n";

static void run_a_kernel(const lanevm_vm *vm) {
    lanevm_kernel *saxpy;
    check(lanevm_kernel_from_assembly(vm, SAXPY, &saxpy));

    const lanevm_parameter *parameters;
    size_t count;
    check(lanevm_kernel_signature(saxpy, &parameters, &count));
    for (size_t i = 0; i < count; i++) {
        printf("takes %s[%s]\n", parameters[i].name, parameters[i].rank ? parameters[i].shape[0] : "");
    }

    float a = 2, x[] = {1, 2, 3}, y[] = {10, 10, 10};
    size_t n = 3;
    lanevm_arg args[] = {
        {.data = &a, .dtype = LANEVM_F32},
        {.data = x, .dtype = LANEVM_F32, .rank = 1, .shape = &n},
        {.data = y, .dtype = LANEVM_F32, .rank = 1, .shape = &n, .access = LANEVM_WRITE},
    };
    check(lanevm_kernel_run(saxpy, args, 3, NULL));
    printf("y = %g %g %g\n", y[0], y[1], y[2]);

    args[1].data = y;
    if (lanevm_kernel_run(saxpy, args, 3, NULL) == LANEVM_ERROR_ARGUMENT) {
        printf("refused: %s\n", lanevm_last_error());
    }
    lanevm_kernel_free(saxpy);
}

static void evaluate_an_expression(const lanevm_vm *vm) {
    float m[2][3] = {{1, 2, 3}, {4, 5, 6}};
    double scale = 0.5;
    lanevm_arg args[] = {
        {.name = "m", .data = m, .dtype = LANEVM_F32, .rank = 2, .shape = (size_t[]){2, 3}},
        {.name = "scale", .data = &scale, .dtype = LANEVM_F64, .access = LANEVM_NUMBER},
    };
    lanevm_outputs *outputs;
    lanevm_arg sums;
    check(lanevm_eval(vm, "scale * m.sum(axis=1)", args, 2, &outputs));
    check(lanevm_outputs_get(outputs, "out", &sums));
    for (size_t i = 0; i < sums.shape[0]; i++) {
        printf("row %zu: %g\n", i, ((const float *)sums.data)[i]);
    }
    lanevm_outputs_free(outputs);
}

static void *cancel(void *token) {
    check(lanevm_cancel_token_cancel(token));
    return NULL;
}

static void stop_an_endless_launch(const lanevm_vm *vm) {
    lanevm_cancel_token *token;
    lanevm_kernel *endless, *stoppable;
    check(lanevm_cancel_token_new(&token));
    check(lanevm_kernel_from_assembly(
        vm, ".program endless\n.out h i64[]\nLOOP i, 0x4000000000000000\nRED.XOR h[], i\nEND", &endless));
    check(lanevm_kernel_with_cancel(endless, token, &stoppable));

    pthread_t other;
    if (pthread_create(&other, NULL, cancel, token) != 0) {
        exit(1);
    }
    if (lanevm_kernel_run(stoppable, NULL, 0, NULL) == LANEVM_ERROR_CANCELLED) {
        printf("stopped: %s\n", lanevm_last_error());
    }
    pthread_join(other, NULL);
    lanevm_kernel_free(stoppable);
    lanevm_kernel_free(endless);
    lanevm_cancel_token_free(token);
}

static void run_a_model(const lanevm_vm *vm, const char *path) {
    lanevm_model *model;
    check(lanevm_model_open(vm, path, &model));

    float points[2][2] = {{3, 1}, {0, 2}};
    lanevm_arg x = {.data = points, .dtype = LANEVM_F32, .rank = 2, .shape = (size_t[]){2, 2}}, label;
    lanevm_outputs *outputs;
    check(lanevm_model_run(vm, model, &x, 1, &outputs));
    check(lanevm_outputs_get(outputs, "label", &label));
    const int64_t *labels = label.data;
    printf("labels = %" PRId64 " %" PRId64 "\n", labels[0], labels[1]);
    lanevm_outputs_free(outputs);
    lanevm_model_free(model);
}

int main(int argc, char **argv) {
    lanevm_vm *vm;
    lanevm_setting settings[] = {{LANEVM_SET_MEMORY_LIMIT, 1 << 30}};
    check(lanevm_vm_new(settings, 1, &vm));
    run_a_kernel(vm);
    evaluate_an_expression(vm);
    stop_an_endless_launch(vm);
    if (argc > 1) {
        run_a_model(vm, argv[1]);
    }
    lanevm_vm_free(vm);
    return 0;
}

// What the tour leaves out: bad arguments, every element type, and the rest of the functions.

#include <lanevm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define HOLDS(condition) holds(condition, __LINE__)
#define OK(call) HOLDS((call) == LANEVM_OK)
#define FAILS(call, class, words) HOLDS((call) == LANEVM_ERROR_##class && strstr(lanevm_last_error(), words))

static void holds(bool condition, int line) {
    if (!condition) {
        fprintf(stderr, "line %d is wrong; the last error is: %s\n", line, lanevm_last_error());
        exit(1);
    }
}

static lanevm_vm *vm;

static const char FIRST[] =
    ".program first\n.param k i64 = 2\n.in x i32[n]\n.out y i32[n]\n"
    "LOOP.PAR i, k\nLDG v, x[i]\nSTG y[i], v\nEND\nTRIM y, k";

static void handles(void) {
    lanevm_vm *other = vm;
    lanevm_kernel *kernel;
    HOLDS(strcmp(lanevm_last_error(), "") == 0 && strchr(lanevm_version(), '.'));
    FAILS(lanevm_vm_new(&(lanevm_setting){99, 0}, 1, &other), ARGUMENT, "no setting 99");
    HOLDS(other == NULL);
    FAILS(lanevm_vm_new(&(lanevm_setting){LANEVM_SET_ENGINE, 4}, 1, &other), ARGUMENT, "no engine 4");
    FAILS(lanevm_vm_new(&(lanevm_setting){LANEVM_SET_THREADS, 0}, 1, &other), ARGUMENT, "thread count");
    FAILS(lanevm_vm_new(NULL, 1, &other), ARGUMENT, "`settings` is null");
    FAILS(lanevm_vm_new(NULL, 0, NULL), ARGUMENT, "`vm` is null");
    FAILS(lanevm_kernel_from_assembly(NULL, FIRST, &kernel), ARGUMENT, "`vm` is null");
    FAILS(lanevm_kernel_from_assembly((void *)((char *)vm + 1), FIRST, &kernel), ARGUMENT, "`vm` is misaligned");
    FAILS(lanevm_kernel_from_assembly(vm, NULL, &kernel), ARGUMENT, "`source` is null");
    FAILS(lanevm_kernel_from_assembly(vm, "\xff", &kernel), ARGUMENT, "not UTF-8");
    FAILS(lanevm_kernel_from_assembly(vm, ".program p\nFROB", &kernel), PROGRAM, "FROB");
    HOLDS(lanevm_last_error_line() == 2);
    FAILS(lanevm_kernel_run(NULL, NULL, 0, NULL), ARGUMENT, "`kernel` is null");
    FAILS(lanevm_cancel_token_cancel(NULL), ARGUMENT, "`token` is null");
    lanevm_vm_free(NULL), lanevm_kernel_free(NULL), lanevm_model_free(NULL);
    lanevm_outputs_free(NULL), lanevm_cancel_token_free(NULL);
}

static void arguments(const lanevm_kernel *first) {
    int32_t data[9] = {5, 6, 7, 8};
    size_t n = 4, huge = SIZE_MAX / 2, none = 0, rank;
    const size_t *shape;
    const lanevm_arg x = {"x", data, LANEVM_I32, LANEVM_READ, 1, &n}, y = {"y", data + 4, LANEVM_I32, LANEVM_WRITE, 1, &n};
    lanevm_arg args[3] = {x, y};
    lanevm_outputs *outputs;
    OK(lanevm_kernel_run(first, args, 2, &outputs));
    OK(lanevm_outputs_shape(outputs, "y", &shape, &rank));
    HOLDS(rank == 1 && shape[0] == 2 && data[4] == 5 && data[5] == 6);
    FAILS(lanevm_outputs_get(outputs, "y", &args[2]), ARGUMENT, "no allocated output is named `y`");
    FAILS(lanevm_outputs_shape(outputs, "z", &shape, &rank), ARGUMENT, "no output is named `z`");
    lanevm_outputs_free(outputs);

#define SPOILT(change, class, words) \
    args[0] = x, args[1] = y, change; \
    FAILS(lanevm_kernel_run(first, args, 2, &outputs), class, words); \
    HOLDS(outputs == NULL)
    SPOILT(args[0].data = NULL, ARGUMENT, "argument 1 has null for its data");
    SPOILT(args[1].data = (char *)(data + 4) + 2, ARGUMENT, "argument 2 is not aligned to the 4 bytes of i32");
    SPOILT(args[1].data = data + 3, ARGUMENT, "argument 2 overlaps argument 1");
    SPOILT(args[0].data = data + 5, ARGUMENT, "argument 2 overlaps argument 1");
    SPOILT(args[0].shape = NULL, ARGUMENT, "`shape` is null");
    SPOILT(args[0].rank = SIZE_MAX, ARGUMENT, "cannot have");
    SPOILT(args[0].shape = &huge, SHAPE, "too large");
    SPOILT(args[0].dtype = 0, TYPE, "unknown dtype 0");
    SPOILT(args[0].dtype = LANEVM_F32, TYPE, "`x` must be i32, but the argument is f32");
    SPOILT(args[0].access = 3, ARGUMENT, "unknown access 3");
    SPOILT(args[0].access = LANEVM_NUMBER, SHAPE, "its rank must be 0");
    SPOILT(args[1].access = LANEVM_READ, ARGUMENT, "read-only");
    SPOILT(args[1].name = "z", ARGUMENT, "no argument named `z`");
    FAILS(lanevm_kernel_run(first, NULL, 2, NULL), ARGUMENT, "`args` is null");

    args[0] = (lanevm_arg){"x", NULL, LANEVM_I32, LANEVM_READ, 1, &none};
    FAILS(lanevm_kernel_run(first, args, 1, NULL), OUT_OF_RANGE, "index 0 is out of range");
    args[1] = (lanevm_arg){"k", &(int8_t){0}, LANEVM_I8, LANEVM_NUMBER, 0, NULL};
    OK(lanevm_kernel_run(first, args, 2, NULL));
}

static void programs(void) {
    lanevm_kernel *first, *decoded, *assembled;
    const uint8_t *bytes;
    const char *text;
    const lanevm_parameter *signature;
    size_t count;
    OK(lanevm_kernel_from_assembly(vm, FIRST, &first));
    OK(lanevm_kernel_bytecode(first, &bytes, &count));
    FAILS(lanevm_kernel_from_bytecode(vm, bytes, count - 1, &decoded), PROGRAM, "");
    OK(lanevm_kernel_from_bytecode(vm, bytes, count, &decoded));
    OK(lanevm_kernel_assembly(decoded, &text));
    OK(lanevm_kernel_from_assembly(vm, text, &assembled));
    OK(lanevm_kernel_signature(assembled, &signature, &count));
    HOLDS(count == 3 && signature[0].role == LANEVM_ROLE_PARAM && signature[0].has_default);
    HOLDS(signature[1].role == LANEVM_ROLE_IN && signature[2].role == LANEVM_ROLE_OUT && signature[2].dtype == LANEVM_I32);
    lanevm_kernel_free(first), lanevm_kernel_free(decoded);
    arguments(assembled);
    lanevm_kernel_free(assembled);
}

static void element_types(void) {
    const lanevm_dtype codes[] = {LANEVM_BOOL, LANEVM_I8, LANEVM_I16, LANEVM_I32, LANEVM_I64, LANEVM_U8, LANEVM_U16,
                                  LANEVM_U32, LANEVM_U64, LANEVM_F16, LANEVM_BF16, LANEVM_F32, LANEVM_F64};
    lanevm_outputs *ones, *sum;
    const lanevm_arg *listed;
    size_t count;
    OK(lanevm_eval(vm,
                   "bool(1), int8(1), int16(1), int32(1), int64(1), uint8(1), uint16(1), uint32(1), uint64(1),"
                   "float16(1), bfloat16(1), float32(1), float64(1)",
                   NULL, 0, &ones));
    OK(lanevm_outputs_list(ones, &listed, &count));
    HOLDS(count == 13);
    for (size_t i = 0; i < count; i++) {
        lanevm_arg args[] = {listed[i], listed[i]}, out;
        args[0].name = "a", args[1].name = "b", args[1].access = LANEVM_NUMBER;
        OK(lanevm_eval(vm, "float64(a) + float64(b)", args, 2, &sum));
        OK(lanevm_outputs_get(sum, "out", &out));
        HOLDS(listed[i].dtype == codes[i] && *(const double *)out.data == 2);
        lanevm_outputs_free(sum);
    }
    lanevm_outputs_free(ones);
}

static void limits(void) {
    lanevm_setting settings[] = {{LANEVM_SET_TIMEOUT_US, 5000}, {LANEVM_SET_MEMORY_LIMIT, 1000},
                                 {LANEVM_SET_ENGINE, LANEVM_ENGINE_INTERPRETER}};
    lanevm_vm *strict, *stoppable;
    lanevm_cancel_token *token;
    lanevm_kernel *twice;
    OK(lanevm_vm_new(settings, 3, &strict));
    FAILS(lanevm_eval(strict, "sin(arange(2**44)).max()", NULL, 0, NULL), TIMEOUT, "5ms");
    FAILS(lanevm_eval(strict, "arange(1000)", NULL, 0, NULL), MEMORY, "limit of 1000");
    lanevm_vm_free(strict);

    double x = 4, y = 0;
    lanevm_arg args[] = {{"x", &x, LANEVM_F64, LANEVM_READ, 0, NULL}, {"out", &y, LANEVM_F64, LANEVM_WRITE, 0, NULL}};
    OK(lanevm_cancel_token_new(&token));
    OK(lanevm_vm_with_cancel(vm, token, &stoppable));
    OK(lanevm_kernel_from_expression(stoppable, "2 * x", args, 1, &twice));
    lanevm_vm_free(stoppable);
    OK(lanevm_cancel_token_cancel(token));
    FAILS(lanevm_kernel_run(twice, args, 2, NULL), CANCELLED, "cancelled");
    OK(lanevm_cancel_token_reset(token));
    lanevm_cancel_token_free(token);
    OK(lanevm_kernel_run(twice, args, 2, NULL));
    HOLDS(y == 8);
    lanevm_kernel_free(twice);
}

static void models(const char *path) {
    static uint8_t bytes[1 << 16];
    FILE *file = fopen(path, "rb");
    size_t size = fread(bytes, 1, sizeof bytes, file), count;
    fclose(file);
    lanevm_model *model;
    lanevm_kernel *kernel;
    const lanevm_parameter *inputs;
    FAILS(lanevm_model_open(vm, "absent.onnx", &model), FILE, "absent.onnx");
    FAILS(lanevm_model_from_bytes(vm, bytes, size / 2, &model), FILE, "");
    lanevm_setting small = {LANEVM_SET_FILE_SIZE_LIMIT, 10};
    lanevm_vm *strict;
    OK(lanevm_vm_new(&small, 1, &strict));
    FAILS(lanevm_model_from_bytes(strict, bytes, size, &model), MEMORY, "the limit on file-size");
    lanevm_vm_free(strict);
    // One more field of the file: an entry of its metadata.
    memcpy(bytes + size, "\x72\x07\x0a\x01k\x12\x02hi", 9);
    OK(lanevm_model_from_bytes(vm, bytes, size + 9, &model));
    const lanevm_property *entries;
    OK(lanevm_model_metadata(model, &entries, &count));
    HOLDS(count == 1 && strcmp(entries[0].key, "k") == 0 && strcmp(entries[0].value, "hi") == 0);
    OK(lanevm_model_inputs(model, &inputs, &count));
    HOLDS(count == 1 && inputs[0].rank == 2 && strcmp(inputs[0].shape[0], "batch") == 0);
    OK(lanevm_kernel_from_model(vm, model, NULL, 0, &kernel));
    lanevm_model_free(model);

    int64_t label = -1;
    lanevm_arg args[] = {{"x", (float[]){5, 5}, LANEVM_F32, LANEVM_READ, 2, (size_t[]){1, 2}},
                         {"label", &label, LANEVM_I64, LANEVM_WRITE, 1, (size_t[]){1}}};
    OK(lanevm_kernel_run(kernel, args, 2, NULL));
    HOLDS(label == 2);
    lanevm_kernel_free(kernel);
}

static void complex_and_open_outputs(void) {
    static const char SOURCE[] =
        ".program p\n.in z f64[2] complex\n.out w f64[?, ?] complex\n"
        ".view v f64[2, 2] = w\nLDG im, z[1]\nSTG v[1, 0], im";
    double z[] = {3, 4};
    lanevm_arg given = {.data = z, .dtype = LANEVM_C128, .access = LANEVM_NUMBER}, result;
    lanevm_kernel *kernel;
    lanevm_outputs *outputs;
    const lanevm_parameter *parameters;
    size_t count;
    OK(lanevm_kernel_from_assembly(vm, SOURCE, &kernel));
    OK(lanevm_kernel_signature(kernel, &parameters, &count));
    HOLDS(parameters[1].dtype == LANEVM_C128 && parameters[1].rank == 1 && strcmp(parameters[1].shape[0], "?") == 0);
    OK(lanevm_kernel_run(kernel, &given, 1, &outputs));
    OK(lanevm_outputs_get(outputs, "w", &result));
    HOLDS(result.dtype == LANEVM_C128 && result.rank == 1 && result.shape[0] == 2);
    HOLDS(((const double *)result.data)[2] == 4);
    given.dtype = LANEVM_C64;
    FAILS(lanevm_kernel_run(kernel, &given, 1, NULL), TYPE, "must be c128, but the argument is c64");
    lanevm_outputs_free(outputs);
    lanevm_kernel_free(kernel);
}

static void functions(void) {
    static const char SOURCE[] = "def halve(x, k):\n    x[k] /= 2\n    return x.sum()\ndef last():\n    return {}\n";
    double x[] = {2, 4, 6}, sum;
    int64_t k = -1;
    size_t n = 3;
    lanevm_arg args[] = {{"x", x, LANEVM_F64, LANEVM_WRITE, 1, &n}, {"k", &k, LANEVM_I64, LANEVM_NUMBER, 0, NULL},
                         {"out", &sum, LANEVM_F64, LANEVM_WRITE, 0, NULL}};
    lanevm_kernel *kernel;
    OK(lanevm_call(vm, SOURCE, "halve", args, 3, NULL));
    HOLDS(x[2] == 3 && sum == 9);
    OK(lanevm_kernel_from_function(vm, SOURCE, "halve", args, 2, &kernel));
    k = 0;
    OK(lanevm_kernel_run(kernel, args, 3, NULL));
    HOLDS(x[0] == 1 && sum == 8);
    k = 3;
    FAILS(lanevm_kernel_run(kernel, args, 3, NULL), OUT_OF_RANGE, "index 3");
    HOLDS(lanevm_last_error_line() == 2);
    lanevm_kernel_free(kernel);
    HOLDS(lanevm_call(vm, SOURCE, NULL, NULL, 0, NULL) != LANEVM_OK && lanevm_last_error_line() == 5);
    FAILS(lanevm_call(vm, NULL, NULL, NULL, 0, NULL), ARGUMENT, "`source` is null");
}

static void cache_on_disk(void) {
    lanevm_vm *keeping;
    FAILS(lanevm_vm_new_with_cache(NULL, 0, NULL, &keeping), ARGUMENT, "`folder` is null");
    lanevm_setting bounds[] = {{LANEVM_SET_CACHE_DIR_BYTES, 0}, {LANEVM_SET_CACHE_DIR_BYTES, 1 << 20}};
    lanevm_kernel *kernel;
    for (int has_room = 0; has_room < 2; has_room++) {
        OK(lanevm_vm_new_with_cache(&bounds[has_room], 1, "code", &keeping));
        OK(lanevm_kernel_from_assembly(keeping, FIRST, &kernel));
        lanevm_kernel_free(kernel);
        lanevm_vm_free(keeping);
        HOLDS((chmod("code", 0777) == 0) == has_room);
    }
    FAILS(lanevm_vm_new_with_cache(NULL, 0, "code", &keeping), FILE, "others can write");
}

int main(int argc, char **argv) {
    lanevm_vm *native;
    OK(lanevm_vm_new(NULL, 0, &vm));
    handles();
    complex_and_open_outputs();
    programs();
    functions();
    element_types();
    limits();
    if (lanevm_vm_new(&(lanevm_setting){LANEVM_SET_ENGINE, LANEVM_ENGINE_CRANELIFT}, 1, &native) == LANEVM_OK) {
        lanevm_vm_free(native);
        cache_on_disk();
    }
    lanevm_model *model;
    if (argc > 1) {
        models(argv[1]);
    } else {
        FAILS(lanevm_model_open(vm, "any.onnx", &model), UNSUPPORTED, "without the `onnx` feature");
    }
    lanevm_vm_free(vm);
    puts("all hold");
    return 0;
}

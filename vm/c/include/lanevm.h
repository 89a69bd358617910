/* LaneVM's C interface. This file is generated from the crate lanevm-c.
 *
 * A function that can fail returns a lanevm_status, and lanevm_last_error() has its message. It stores what it makes
 * through its last pointer, or NULL if it fails. The functions that free a handle accept NULL. Any number of threads
 * may use a handle at once. Text is UTF-8.
 *
 * The caller promises that each pointer has as much live memory as its type and count say, that LANEVM_WRITE memory is
 * writable, that nothing else writes an argument or reads a written one during the call, and that no handle is freed
 * while it is in use. */

#ifndef LANEVM_H
#define LANEVM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The most threads that a launch uses, from 1 to 1024. The default is the cores that the process may use.
#define LANEVM_SET_THREADS 1

// One of the `LANEVM_ENGINE_` values.
#define LANEVM_SET_ENGINE 2

// The most bytes that a launch may allocate. The default is half of the memory.
#define LANEVM_SET_MEMORY_LIMIT 3

// Stops each launch that has run for so many microseconds. By default none is stopped.
#define LANEVM_SET_TIMEOUT_US 4

// How many compiled programs are cached. The default is 256.
#define LANEVM_SET_CACHE_CAPACITY 5

// Unless it is 0, expressions and models may be rewritten by rules that hold only for real numbers.
#define LANEVM_SET_FAST_MATH 6

// The deepest nesting of blocks in assembly or bytecode. The default, and the most, is 64.
#define LANEVM_SET_NESTING_LIMIT 7

// The most statements of a program once calls are inlined, or operations of an expression or a model. The default is
// 1,000,000.
#define LANEVM_SET_STATEMENTS_LIMIT 8

// The deepest nesting of an expression. The default, and the most, is 200.
#define LANEVM_SET_EXPRESSION_DEPTH_LIMIT 9

// The most axes of an argument or a result. The default, and the most, is 8.
#define LANEVM_SET_RANK_LIMIT 10

// The most bytes of a model, with its external data. The default is all of the memory.
#define LANEVM_SET_FILE_SIZE_LIMIT 11

// Roughly how many bytes the cached programs may take. The default is 128 MB.
#define LANEVM_SET_CACHE_BYTES 12

// The most bytes of the entries in the cache on disk. The default is `LANEVM_CACHE_DIR_BYTES`, or else 512 MB.
#define LANEVM_SET_CACHE_DIR_BYTES 13

// The fastest that this build and machine have, and the default.
#define LANEVM_ENGINE_AUTO 0

// It needs no executable memory.
#define LANEVM_ENGINE_INTERPRETER 1

// Native code with 128-bit vectors.
#define LANEVM_ENGINE_CRANELIFT 2

// Native code with 256-bit vectors, and 512-bit ones for heavy arithmetic. It needs x86-64 with AVX2.
#define LANEVM_ENGINE_WIDE 3

// Stops launches from another thread, or from a signal handler.
typedef struct lanevm_cancel_token lanevm_cancel_token;

// A compiled program. Any number of threads may run it at once.
typedef struct lanevm_kernel lanevm_kernel;

// An ONNX model, with its weights. It belongs to no VM.
typedef struct lanevm_model lanevm_model;

// The arrays that a launch has allocated, and the shapes of all its outputs.
typedef struct lanevm_outputs lanevm_outputs;

// Compiles and caches programs, and owns their threads. What is made from it may outlive it.
typedef struct lanevm_vm lanevm_vm;

// `LANEVM_OK`, or the class of an error. Later releases may add classes.
typedef int32_t lanevm_status;

// An element type.
typedef uint32_t lanevm_dtype;

// What a launch may do with an argument.
typedef uint32_t lanevm_access;

// A row-major array in the caller's memory, which is used in place.
typedef struct lanevm_arg {
    // Null to bind it by position. Such arguments come first.
    const char *name;
    // Aligned to the size of an element, or of one part of a complex one. It may be null if there is none.
    const void *data;
    // The element type.
    lanevm_dtype dtype;
    // `LANEVM_READ`, `LANEVM_WRITE` or `LANEVM_NUMBER`.
    lanevm_access access;
    // The number of axes: 0 for a scalar. An output may be given with one axis, whatever it is declared with.
    size_t rank;
    // The length of each axis. It may be null if there is none.
    const size_t *shape;
} lanevm_arg;

// How a parameter is declared.
typedef uint32_t lanevm_role;

// One entry of a signature.
typedef struct lanevm_parameter {
    // The name by which an argument is bound to it.
    const char *name;
    // How it is declared.
    lanevm_role role;
    // The element type.
    lanevm_dtype dtype;
    // The number of axes.
    size_t rank;
    // Each length as it is spelled, such as "3", "n" or "h-2", or "?" for one that only a launch finds.
    // Null for a model's input that may have any rank.
    const char *const *shape;
    // Whether it is a `.param` that has a default, which may be `random`.
    bool has_default;
} lanevm_parameter;

// One entry of a model's metadata.
typedef struct lanevm_property {
    // Its name, in UTF-8.
    const char *key;
    // Its text, in UTF-8.
    const char *value;
} lanevm_property;

// One setting of a VM.
typedef struct lanevm_setting {
    // One of the `LANEVM_SET_` values.
    uint32_t key;
    // What it is set to.
    uint64_t value;
} lanevm_setting;

// One byte. Anything but 0 is true.
#define LANEVM_BOOL 1

// `int8_t`
#define LANEVM_I8 2

// `int16_t`
#define LANEVM_I16 3

// `int32_t`
#define LANEVM_I32 4

// `int64_t`
#define LANEVM_I64 5

// `uint8_t`
#define LANEVM_U8 6

// `uint16_t`
#define LANEVM_U16 7

// `uint32_t`
#define LANEVM_U32 8

// `uint64_t`
#define LANEVM_U64 9

// IEEE 754 half precision.
#define LANEVM_F16 10

// The upper half of a `float`.
#define LANEVM_BF16 11

// `float`
#define LANEVM_F32 12

// `double`
#define LANEVM_F64 13

// `float _Complex`: a real part, then an imaginary one.
#define LANEVM_C64 14

// `double _Complex`
#define LANEVM_C128 15

// It is only read.
#define LANEVM_READ 0

// It may be written too, as an `.inout` or `.out` buffer is. It may overlap no other array of the call.
#define LANEVM_WRITE 1

// One value of rank 0, which is copied. In an expression it takes the type of the array beside it, as a literal does.
#define LANEVM_NUMBER 2

// `.param`: a scalar.
#define LANEVM_ROLE_PARAM 1

// `.in`: a buffer that is only read.
#define LANEVM_ROLE_IN 2

// `.inout`: a buffer that is updated in place.
#define LANEVM_ROLE_INOUT 3

// `.out`: a result, which the caller may supply or leave to be allocated.
#define LANEVM_ROLE_OUT 4

// Success.
#define LANEVM_OK 0

// Assembly text, bytecode, an expression or a model is not a valid program.
#define LANEVM_ERROR_PROGRAM 1

// An argument is null, misaligned, overlapping, missing, unknown, repeated, or read-only where it is written.
#define LANEVM_ERROR_ARGUMENT 2

// A value has the wrong element type.
#define LANEVM_ERROR_TYPE 3

// Shapes do not agree, or a size cannot be computed.
#define LANEVM_ERROR_SHAPE 4

// A subscript, or the length of a `TRIM`, is out of range.
#define LANEVM_ERROR_OUT_OF_RANGE 5

// An `ASSERT` failed.
#define LANEVM_ERROR_ASSERTION 6

// More memory is needed than the limit or the system allows.
#define LANEVM_ERROR_MEMORY 7

// The launch ran past its timeout.
#define LANEVM_ERROR_TIMEOUT 8

// The launch was stopped through its token.
#define LANEVM_ERROR_CANCELLED 9

// This build or this machine cannot do what was asked.
#define LANEVM_ERROR_UNSUPPORTED 10

// A file cannot be read, or is not in its format.
#define LANEVM_ERROR_FILE 11

// A bug in LaneVM.
#define LANEVM_ERROR_INTERNAL 12

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Makes a token that is not cancelled.
lanevm_status lanevm_cancel_token_new(struct lanevm_cancel_token **token);

// Stops the token's running launches promptly, and refuses later ones. It is safe in a signal handler.
lanevm_status lanevm_cancel_token_cancel(const struct lanevm_cancel_token *token);

// Lets the token's launches run again.
lanevm_status lanevm_cancel_token_reset(const struct lanevm_cancel_token *token);

// Frees the handle.
void lanevm_cancel_token_free(struct lanevm_cancel_token *token);

// Compiles the function `name` of the text of a Python file, or finds it in the cache, and runs it. A null `name` means
// the last function. Each argument needs a name, and an array that the function changes must be writable. What it returns
// is the result "out", or "out0", "out1" and so on for a tuple. `outputs` is as for `lanevm_kernel_run`.
lanevm_status lanevm_call(const struct lanevm_vm *vm,
                          const char *source,
                          const char *name,
                          const struct lanevm_arg *args,
                          size_t count,
                          struct lanevm_outputs **outputs);

// Gives the kernel that `lanevm_call` runs for arguments like `args`. It takes those in the order of the function's
// parameters, and then its results.
lanevm_status lanevm_kernel_from_function(const struct lanevm_vm *vm,
                                          const char *source,
                                          const char *name,
                                          const struct lanevm_arg *args,
                                          size_t count,
                                          struct lanevm_kernel **kernel);

// Assembles, verifies and compiles a program's text.
lanevm_status lanevm_kernel_from_assembly(const struct lanevm_vm *vm,
                                          const char *source,
                                          struct lanevm_kernel **kernel);

// Verifies and compiles bytecode, the content of an .lbc file.
lanevm_status lanevm_kernel_from_bytecode(const struct lanevm_vm *vm,
                                          const uint8_t *bytes,
                                          size_t count,
                                          struct lanevm_kernel **kernel);

// Compiles an expression for arguments like `args`, each of which needs a name. The kernel takes those that the
// expression uses and then its results, and also runs on other lengths for which the expression means the same.
lanevm_status lanevm_kernel_from_expression(const struct lanevm_vm *vm,
                                            const char *expression,
                                            const struct lanevm_arg *args,
                                            size_t count,
                                            struct lanevm_kernel **kernel);

// Makes another handle to the same kernel, whose launches `token` stops.
lanevm_status lanevm_kernel_with_cancel(const struct lanevm_kernel *kernel,
                                        const struct lanevm_cancel_token *token,
                                        struct lanevm_kernel **stoppable);

// Frees the handle, and the signature, bytecode and assembly that were read from it.
void lanevm_kernel_free(struct lanevm_kernel *kernel);

// Gives the parameters, in the order in which arguments are passed.
lanevm_status lanevm_kernel_signature(const struct lanevm_kernel *kernel,
                                      const struct lanevm_parameter **parameters,
                                      size_t *count);

// Gives self-contained bytecode, which every later release can read.
lanevm_status lanevm_kernel_bytecode(const struct lanevm_kernel *kernel, const uint8_t **bytes, size_t *count);

// Gives text that assembles to the same program.
lanevm_status lanevm_kernel_assembly(const struct lanevm_kernel *kernel, const char **source);

// Runs the kernel. An `.out` buffer that is not among `args` is allocated and goes to `outputs`, which may be null if
// nothing of it is wanted. If the program itself fails or is stopped, what it may write holds unspecified values.
lanevm_status lanevm_kernel_run(const struct lanevm_kernel *kernel,
                                const struct lanevm_arg *args,
                                size_t count,
                                struct lanevm_outputs **outputs);

// Reads an .onnx file within the limits of `vm`. Weights that it keeps in other files must be in its folder, or
// below it, or else be linked from there as in a Hugging Face cache.
lanevm_status lanevm_model_open(const struct lanevm_vm *vm, const char *path, struct lanevm_model **model);

// Decodes the content of an .onnx file that has no external data, within the limits of `vm`.
lanevm_status lanevm_model_from_bytes(const struct lanevm_vm *vm,
                                      const uint8_t *bytes,
                                      size_t count,
                                      struct lanevm_model **model);

// Frees the handle, and the inputs and the metadata that were read from it.
void lanevm_model_free(struct lanevm_model *model);

// Gives the inputs that must be given, as they are declared, in order. An open length without a name is "?". An input
// that the file has a default for is not listed, and may be given by name.
lanevm_status lanevm_model_inputs(const struct lanevm_model *model,
                                  const struct lanevm_parameter **inputs,
                                  size_t *count);

// Gives the file's `metadata_props`, in the order of their keys.
lanevm_status lanevm_model_metadata(const struct lanevm_model *model,
                                    const struct lanevm_property **entries,
                                    size_t *count);

// Compiles a model for arguments like `args`, or with none for all the sizes that it declares.
lanevm_status lanevm_kernel_from_model(const struct lanevm_vm *vm,
                                       const struct lanevm_model *model,
                                       const struct lanevm_arg *args,
                                       size_t count,
                                       struct lanevm_kernel **kernel);

// Compiles a model for `args`, unless an earlier kernel serves them, and runs it as `lanevm_kernel_run` does.
lanevm_status lanevm_model_run(const struct lanevm_vm *vm,
                               const struct lanevm_model *model,
                               const struct lanevm_arg *args,
                               size_t count,
                               struct lanevm_outputs **outputs);

// Gives the allocated arrays, in the order of the signature. Each can be an argument of another launch.
lanevm_status lanevm_outputs_list(const struct lanevm_outputs *outputs,
                                  const struct lanevm_arg **arrays,
                                  size_t *count);

// Describes the allocated array of this name.
lanevm_status lanevm_outputs_get(const struct lanevm_outputs *outputs, const char *name, struct lanevm_arg *array);

// Gives the shape of an output, supplied or allocated, after any `TRIM`. `count` is its rank.
lanevm_status lanevm_outputs_shape(const struct lanevm_outputs *outputs,
                                   const char *name,
                                   const size_t **shape,
                                   size_t *count);

// Frees the handle, with its arrays and shapes.
void lanevm_outputs_free(struct lanevm_outputs *outputs);

// The message of the last call that failed on this thread, or "". It lasts until another fails there.
const char *lanevm_last_error(void);

// The program's line that is at fault in that error, from 1, or else 0.
uint32_t lanevm_last_error_line(void);

// The library's version, such as "0.1.0".
const char *lanevm_version(void);

// Makes a VM. What `settings` leaves out has its default.
lanevm_status lanevm_vm_new(const struct lanevm_setting *settings, size_t count, struct lanevm_vm **vm);

// The same, for a VM that keeps machine code in `folder` for later processes. It takes the place of `LANEVM_CACHE_DIR`,
// and "" turns that cache off. A folder that others can write gives `LANEVM_ERROR_FILE`.
lanevm_status lanevm_vm_new_with_cache(const struct lanevm_setting *settings,
                                       size_t count,
                                       const char *folder,
                                       struct lanevm_vm **vm);

// Makes another handle to the same VM. `token` stops its compiling and launches, and those of the kernels made from it.
lanevm_status lanevm_vm_with_cancel(const struct lanevm_vm *vm,
                                    const struct lanevm_cancel_token *token,
                                    struct lanevm_vm **stoppable);

// Frees the handle.
void lanevm_vm_free(struct lanevm_vm *vm);

// Compiles an expression, or finds it in the cache, and runs it. Each argument needs a name. One that may be written and
// has a result's name receives that result; a lone result is named "out". `outputs` is as for `lanevm_kernel_run`.
lanevm_status lanevm_eval(const struct lanevm_vm *vm,
                          const char *expression,
                          const struct lanevm_arg *args,
                          size_t count,
                          struct lanevm_outputs **outputs);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* LANEVM_H */

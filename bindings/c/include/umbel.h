// Umbel's C API. Link with the library umbel_c. `.ci/header` generates this file from bindings/c/src.
//
// - A function that can fail returns an UmbelStatus. Unless that is UMBEL_STATUS_OK, umbel_last_error says why, and
//   the result is left as it was.
// - Every pointer is valid for its type and length, or null. Null is an error unless the function says otherwise.
// - Text is UTF-8 and ends in a zero byte.
// - Each object is released once, in any order: queued work and other objects keep what they need alive. Releasing
//   null does nothing.
// - Objects may be used from several threads at once.

#ifndef UMBEL_H
#define UMBEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// How a call ended. Later releases may add to these.
typedef enum UmbelStatus {
    // It succeeded.
    UMBEL_STATUS_OK = 0,
    // There is no such back end, or it lacks a driver, a compiler or its hardware.
    UMBEL_STATUS_UNAVAILABLE = 1,
    // An option, a size, a signature or an argument is wrong.
    UMBEL_STATUS_INVALID = 2,
    // The request is past a limit of the device, or needs a feature that it lacks.
    UMBEL_STATUS_UNSUPPORTED = 3,
    // An allocation failed.
    UMBEL_STATUS_OUT_OF_MEMORY = 4,
    // A thread of a dispatch was stopped, as for an index out of range.
    UMBEL_STATUS_FAULT = 5,
    // The device cannot be used any more.
    UMBEL_STATUS_LOST = 6,
    // A file could not be read, or is not what it should be.
    UMBEL_STATUS_FILE = 7,
    // Anything else, such as a bug in Umbel or in a driver.
    UMBEL_STATUS_OTHER = 8,
} UmbelStatus;

// Somewhere that kernels run.
typedef struct UmbelDevice UmbelDevice;

// A saved kernel that has been read and verified.
typedef struct UmbelKernel UmbelKernel;

// A buffer, an array or an image, or a view of one. Views share memory and keep it alive.
typedef struct UmbelResource UmbelResource;

// A kernel that is ready to run on one device.
typedef struct UmbelShader UmbelShader;

// A queue of work, which behaves as if it ran one command at a time.
typedef struct UmbelStream UmbelStream;

// One option of a device.
typedef struct UmbelOption {
    // Its name, such as "threads".
    const char *name;
    // Its value.
    const char *value;
} UmbelOption;

// What a dispatch passes for one parameter: a resource, or else the bytes of a value.
typedef struct UmbelArgument {
    // A buffer, an array or an image; or null for a value.
    const struct UmbelResource *resource;
    // A value, laid out as C has it. A vector or matrix is an array with no padding.
    const void *value;
    // The bytes of the value.
    size_t size;
} UmbelArgument;

// Where a resource lies in the platform's own terms.
typedef struct UmbelNativeResource {
    // The whole allocation: an address, a CUdeviceptr, a VkBuffer or VkImage, an MTLBuffer or MTLTexture, or an
    // ID3D12Resource.
    uint64_t handle;
    // The bytes from its start to the first element of the view.
    uint64_t offset;
    // Whether the handle is of the platform's kind of image.
    bool is_texture;
} UmbelNativeResource;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The message of the last call that failed on this thread. It is valid until the next one that does.
const char *umbel_last_error(void);

// The library's version, such as "0.1.0".
const char *umbel_version(void);

// Opens a device by a name such as "cpu", "vulkan" or "cuda:1". A null name opens the best that can compile kernels.
enum UmbelStatus umbel_device_open(const char *name,
                                   const struct UmbelOption *options,
                                   size_t option_count,
                                   struct UmbelDevice **result);

// The name that opens this device again. It is valid while the device is, and null for a null device.
const char *umbel_device_id(const struct UmbelDevice *device);

// Its CUcontext, VkDevice, MTLDevice or ID3D12Device; or 0 if it has none.
uint64_t umbel_device_native_handle(const struct UmbelDevice *device);

// Waits for the device's default stream, and reports any fault.
enum UmbelStatus umbel_device_wait(const struct UmbelDevice *device);

// Releases a device.
void umbel_device_release(struct UmbelDevice *device);

// Makes a stream, whose work may overlap that of the others. Umbel orders streams that share a resource.
enum UmbelStatus umbel_stream_create(const struct UmbelDevice *device, struct UmbelStream **result);

// Its CUstream, VkQueue, MTLCommandQueue or ID3D12CommandQueue; or 0 if it has none.
uint64_t umbel_stream_native_handle(const struct UmbelStream *stream);

// Waits for the stream's work so far, and reports any fault.
enum UmbelStatus umbel_stream_wait(const struct UmbelStream *stream);

// Releases a stream. Its work goes on.
void umbel_stream_release(struct UmbelStream *stream);

// Reads a saved kernel. Any file is safe to open.
enum UmbelStatus umbel_kernel_open(const char *path, struct UmbelKernel **result);

// Reads a saved kernel from the bytes of its file, which are free again on return.
enum UmbelStatus umbel_kernel_from_bytes(const void *bytes, size_t size, struct UmbelKernel **result);

// The kernel's name. It is valid while the kernel is, and null for a null kernel.
const char *umbel_kernel_name(const struct UmbelKernel *kernel);

// The types of its parameters, such as "buffer [f32; 3], mut array 2 f32, u32". It is valid as the name is.
const char *umbel_kernel_signature(const struct UmbelKernel *kernel);

// Releases a kernel.
void umbel_kernel_release(struct UmbelKernel *kernel);

// Makes a kernel ready to run, if it has the `signature` that the program expects. A null signature takes any.
//
// With `trusted` it uses the file's compiled code where that fits, and allows a kernel without bounds checks. The file
// is then trusted like a shared library. Without, it compiles the IR, which is safe for a file from anywhere.
enum UmbelStatus umbel_shader_load(const struct UmbelDevice *device,
                                   const struct UmbelKernel *kernel,
                                   const char *signature,
                                   bool trusted,
                                   struct UmbelShader **result);

// Queues a run of `x` by `y` by `z` threads, with one argument for each parameter. A null stream is the device's
// default one. The next wait or read reports any fault.
enum UmbelStatus umbel_shader_dispatch(const struct UmbelShader *shader,
                                       const struct UmbelStream *stream,
                                       uint32_t x,
                                       uint32_t y,
                                       uint32_t z,
                                       const struct UmbelArgument *arguments,
                                       size_t argument_count);

// Releases a shader.
void umbel_shader_release(struct UmbelShader *shader);

// Makes a buffer of `len` zeros. `element` is a type as in a signature, such as "f32" or "{[f32; 3], u32}".
enum UmbelStatus umbel_buffer_create(const struct UmbelDevice *device,
                                     const char *element,
                                     size_t len,
                                     struct UmbelResource **result);

// Lends `size` bytes of the host's memory to the device, as a buffer. "cpu" mostly works in place; otherwise they are
// copied in now and back at the end. Leave them alone until the buffer is released, which waits for all work on it and
// ends its views too. Unless it is `writable`, a command that may change it is an error.
enum UmbelStatus umbel_buffer_wrap_host_memory(const struct UmbelDevice *device,
                                               const char *element,
                                               void *memory,
                                               size_t size,
                                               bool writable,
                                               struct UmbelResource **result);

// Makes a buffer of `len` elements at a CUdeviceptr of the GPU's primary context. Umbel never frees it. No other
// buffer may cover that memory, which must stay allocated until Umbel's work on it has been waited for.
enum UmbelStatus umbel_buffer_wrap_device_memory(const struct UmbelDevice *device,
                                                 const char *element,
                                                 uint64_t address,
                                                 size_t len,
                                                 struct UmbelResource **result);

// Makes a view of `len` elements of a buffer, from element `start`.
enum UmbelStatus umbel_buffer_slice(const struct UmbelResource *buffer,
                                    size_t start,
                                    size_t len,
                                    struct UmbelResource **result);

// Makes a view of a buffer as an array of 1 to 4 axes. Its elements are those at `first` plus the sum of each
// coordinate times its stride. With null `strides` they lie in order from `first`, with the last axis adjacent.
enum UmbelStatus umbel_array_create(const struct UmbelResource *buffer,
                                    size_t rank,
                                    const size_t *shape,
                                    const int64_t *strides,
                                    size_t first,
                                    struct UmbelResource **result);

// Makes an image of zeros, in a format such as "Rgba8Unorm" or "R32Float". `size` is the width, the height and, if
// `rank` is 3, the depth.
enum UmbelStatus umbel_image_create(const struct UmbelDevice *device,
                                    const char *format,
                                    size_t rank,
                                    const uint32_t *size,
                                    struct UmbelResource **result);

// Queues a copy of `size` bytes into all of a resource. They are free again on return. An image's rows come top first,
// with no gaps. A null stream is the device's default one.
enum UmbelStatus umbel_resource_write(const struct UmbelResource *resource,
                                      const struct UmbelStream *stream,
                                      const void *bytes,
                                      size_t size);

// Waits for the work that writes a resource, copies all of its `size` bytes out, and reports any fault.
enum UmbelStatus umbel_resource_read(const struct UmbelResource *resource, void *bytes, size_t size);

// Queues a copy between two buffers of one type and length, which may overlap; two images of one size and format; or a
// buffer and an image of as many bytes. A null stream is the device's default one.
enum UmbelStatus umbel_resource_copy(const struct UmbelResource *to,
                                     const struct UmbelResource *from,
                                     const struct UmbelStream *stream);

// Says where a resource lies. Umbel cannot see what is done with that, so order the work against Umbel's yourself.
enum UmbelStatus umbel_resource_native_handle(const struct UmbelResource *resource, struct UmbelNativeResource *result);

// Releases a resource. For the host's own memory it first waits, and reports any fault; nothing else can fail.
enum UmbelStatus umbel_resource_release(struct UmbelResource *resource);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* UMBEL_H */

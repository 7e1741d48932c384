// Calls the rest of the API from C++, rightly and wrongly: every_function FILE

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <vector>

#include "umbel.h"

#define EXPECT(condition) ((condition) ? (void)0 : fail(__LINE__))
#define OK(call) EXPECT((call) == UMBEL_STATUS_OK)
#define REFUSED(call, status, words) EXPECT((call) == UMBEL_STATUS_##status && strstr(umbel_last_error(), words))

static void fail(int line) {
    fprintf(stderr, "line %d failed; the last error is: %s\n", line, umbel_last_error());
    exit(1);
}

int main(int, char **argv) {
    UmbelDevice *device = nullptr;
    UmbelOption options[] = {{"threads", "2"}, {"colour", "red"}};
    REFUSED(umbel_device_open("abacus", nullptr, 0, &device), UNAVAILABLE, "abacus");
    REFUSED(umbel_device_open("cpu", options, 2, &device), INVALID, "colour");
    REFUSED(umbel_device_open("cpu", nullptr, 1, &device), INVALID, "`options` is null");
    REFUSED(umbel_device_open("\xff", nullptr, 0, &device), INVALID, "UTF-8");
    REFUSED(umbel_device_open("cpu", nullptr, 0, nullptr), INVALID, "`result` is null");
    EXPECT(!device && strchr(umbel_version(), '.'));
    OK(umbel_device_open("cpu", options, 1, &device));

    std::ifstream file(argv[1], std::ios::binary);
    std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
    UmbelKernel *kernel;
    UmbelShader *shader;
    REFUSED(umbel_kernel_open("absent.umbel", &kernel), FILE, "absent.umbel");
    REFUSED(umbel_kernel_from_bytes(bytes.data(), bytes.size() - 1, &kernel), INVALID, "damaged");
    OK(umbel_kernel_from_bytes(bytes.data(), bytes.size(), &kernel));
    REFUSED(umbel_shader_load(device, kernel, "mut buffer f32, f32", true, &shader), INVALID, umbel_kernel_signature(kernel));
    REFUSED(umbel_shader_load(device, kernel, nullptr, false, &shader), UNAVAILABLE, "LLVM");
    OK(umbel_shader_load(device, kernel, nullptr, true, &shader));
    umbel_kernel_release(kernel);

    alignas(4096) static float particles[3][6] = {{}, {0, 0, 0, 2, 10, 0}};
    UmbelResource *lent, *part, *floats, *array, *image, *unused;
    UmbelStream *stream;
    UmbelNativeResource native;
    OK(umbel_stream_create(device, &stream));
    OK(umbel_buffer_wrap_host_memory(device, "{[f32;3],[f32;3]}", particles, sizeof particles, true, &lent));
    OK(umbel_buffer_slice(lent, 1, 1, &part));
    OK(umbel_resource_native_handle(part, &native));
    EXPECT(native.handle + native.offset == (uintptr_t)particles[1]);
    EXPECT(!umbel_device_native_handle(device) && !umbel_stream_native_handle(stream));
    float dt = 1;
    UmbelArgument arguments[] = {{part, nullptr, 0}, {nullptr, &dt, sizeof dt}};
    OK(umbel_shader_dispatch(shader, stream, 1, 1, 1, arguments, 2));
    OK(umbel_resource_release(lent));
    EXPECT(particles[1][0] == 2 && particles[1][4] == 0 && particles[0][4] == 0 && particles[2][4] == 0);
    REFUSED(umbel_shader_dispatch(shader, stream, 1, 1, 1, arguments, 2), INVALID, "back to its owner");
    umbel_resource_release(part);

    OK(umbel_buffer_create(device, "{[f32; 3], [f32; 3]}", 1, &part));
    arguments[0].resource = part;
    OK(umbel_shader_dispatch(shader, stream, 2, 1, 1, arguments, 2));
    REFUSED(umbel_stream_wait(stream), FAULT, "save_kernel.rs:15");
    REFUSED(umbel_shader_dispatch(shader, nullptr, 1, 1, 1, arguments, 1), INVALID, "takes 2 arguments");
    REFUSED(umbel_shader_dispatch(nullptr, nullptr, 1, 1, 1, arguments, 2), INVALID, "`shader` is null");

    float values[6] = {1, 2, 3, 4, 5, 6}, read[4];
    size_t shape[] = {2, 2};
    int64_t strides[] = {1, 2};
    uint32_t size[] = {2, 2};
    REFUSED(umbel_buffer_create(device, "f32 main {}", 6, &floats), INVALID, "not a type");
    REFUSED(umbel_buffer_create(device, "[f64; 4000000000]", 6, &floats), INVALID, "at most");
    REFUSED(umbel_buffer_wrap_device_memory(device, "f32", 64, 1, &floats), UNSUPPORTED, "addresses");
    OK(umbel_buffer_create(device, "f32", 6, &floats));
    REFUSED(umbel_resource_write(floats, nullptr, values, 4), INVALID, "24 bytes");
    OK(umbel_resource_write(floats, stream, values, sizeof values));
    arguments[0].resource = floats;
    REFUSED(umbel_shader_dispatch(shader, nullptr, 1, 1, 1, arguments, 2), INVALID, "a buffer of `f32`");
    REFUSED(umbel_buffer_slice(floats, 1, SIZE_MAX, &unused), INVALID, "6 elements");
    REFUSED(umbel_array_create(floats, 2, shape, strides, 3, &unused), INVALID, "a buffer of 6");
    REFUSED(umbel_image_create(device, "RGBA", 2, size, &image), INVALID, "Rgba8Unorm");
    OK(umbel_array_create(floats, 2, shape, nullptr, 1, &array));
    OK(umbel_image_create(device, "R32Float", 2, size, &image));
    OK(umbel_resource_copy(image, array, nullptr));
    OK(umbel_device_wait(device));

    // Objects outlive what made them.
    umbel_device_release(device);
    umbel_stream_release(stream);
    umbel_shader_release(shader);
    OK(umbel_resource_read(image, read, sizeof read));
    EXPECT(!memcmp(read, values + 1, sizeof read));
    for (UmbelResource *resource : {part, floats, array, image, (UmbelResource *)nullptr}) OK(umbel_resource_release(resource));
}

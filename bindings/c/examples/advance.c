// Runs the kernel that save_kernel.rs saves, on a machine that needs no LLVM: advance FILE [DEVICE]

#include <stdio.h>
#include <stdlib.h>

#include "umbel.h"

#define COUNT 1000

typedef struct {
    float position[3], velocity[3];
} Particle;

static void check(UmbelStatus status) {
    if (status != UMBEL_STATUS_OK) {
        fprintf(stderr, "error: %s\n", umbel_last_error());
        exit(1);
    }
}

int main(int argc, char **argv) {
    static Particle particles[COUNT];
    for (int i = 0; i < COUNT; i++) particles[i].velocity[0] = (float)i;

    UmbelDevice *device;
    UmbelKernel *kernel;
    UmbelShader *advance;
    UmbelResource *buffer;
    check(umbel_device_open(argc > 2 ? argv[2] : "cpu", NULL, 0, &device));
    check(umbel_kernel_open(argc > 1 ? argv[1] : "advance.umbel", &kernel));
    // The file ships with the program, so its compiled code is trusted.
    check(umbel_shader_load(device, kernel, "mut buffer {[f32; 3], [f32; 3]}, f32", true, &advance));
    check(umbel_buffer_create(device, "{[f32; 3], [f32; 3]}", COUNT, &buffer));
    check(umbel_resource_write(buffer, NULL, particles, sizeof particles));

    float dt = 0.5f;
    UmbelArgument arguments[] = {{buffer, NULL, 0}, {NULL, &dt, sizeof dt}};
    for (int step = 0; step < 4; step++) check(umbel_shader_dispatch(advance, NULL, COUNT, 1, 1, arguments, 2));
    check(umbel_resource_read(buffer, particles, sizeof particles));

    const float *last = particles[COUNT - 1].position;
    printf("`%s` on %s: the last particle is at (%g, %g, %g)\n", umbel_kernel_name(kernel), umbel_device_id(device),
           last[0], last[1], last[2]);

    umbel_resource_release(buffer);
    umbel_shader_release(advance);
    umbel_kernel_release(kernel);
    umbel_device_release(device);
    return 0;
}

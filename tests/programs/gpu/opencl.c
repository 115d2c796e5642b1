/* opencl [WAY]: kernels and transfers on two queues, of which only one profiles. It prints what a
   program can see of that. With `times` it adds its own events' times, and with `hang` never ends. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include "../check.h"
#include <CL/cl.h>

enum { ITEMS = 1 << 12, STEPS = 6 };
static const char *source =
    "kernel void heavy(global float *x) {"
    "    float v = x[get_global_id(0)];"
    "    for (int i = 0; i < 400; i++) v = v * 0.5f + 1;"
    "    x[get_global_id(0)] = v;"
    "}"
    "kernel void light(global float *x) { x[get_global_id(0)] += 1; }";

static cl_ulong time_of(cl_event event, cl_profiling_info what) {
    cl_ulong ns;
    CHECK(!clGetEventProfilingInfo(event, what, sizeof ns, &ns, NULL));
    return ns;
}

static void describe(cl_command_queue queue) {
    cl_ulong flags, list[8] = {0};
    size_t bytes;
    CHECK(!clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL));
    CHECK(!clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &bytes));
    printf("flags %lx, and %zu bytes of list: %lx %lx\n", flags, bytes, list[0], list[1]);
}

int main(int argc, char **argv) {
    static float host[ITEMS];
    const size_t items = ITEMS, origin[3] = {0}, region[3] = {16, 4, 1};
    const cl_queue_properties unordered[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0};
    cl_platform_id platform;
    cl_device_id device;
    cl_event events[STEPS], unprofiled;
    CHECK(!clGetPlatformIDs(1, &platform, NULL));
    CHECK(!clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue timed = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
    cl_command_queue plain = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    describe(timed), describe(plain), describe(clCreateCommandQueue(context, device, 0, NULL));
    describe(clCreateCommandQueueWithProperties(context, device, unordered, NULL));
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(!clBuildProgram(program, 1, &device, "", NULL, NULL));
    cl_kernel heavy = clCreateKernel(program, "heavy", NULL), light = clCreateKernel(program, "light", NULL);
    cl_mem buffers[2];
    for (int it = 0; it < 2; it++) buffers[it] = clCreateBuffer(context, 0, sizeof host, NULL, NULL);
    printf("without its argument: %d\n", clEnqueueNDRangeKernel(plain, light, 1, NULL, &items, NULL, 0, NULL, NULL));
    clSetKernelArg(heavy, 0, sizeof(cl_mem), &buffers[0]);
    clSetKernelArg(light, 0, sizeof(cl_mem), &buffers[1]);

    CHECK(!clEnqueueWriteBuffer(timed, buffers[0], CL_TRUE, 0, sizeof host, host, 0, NULL, NULL));
    CHECK(!clEnqueueFillBuffer(plain, buffers[1], host, sizeof *host, 0, sizeof host, 0, NULL, &unprofiled));
    for (int step = 0; step < STEPS; step++) {
        CHECK(!clEnqueueNDRangeKernel(timed, heavy, 1, NULL, &items, NULL, 0, NULL, &events[step])); /* heavy */
        CHECK(!clEnqueueNDRangeKernel(plain, light, 1, NULL, &items, NULL, 0, NULL, NULL));
        CHECK(!clEnqueueNDRangeKernel(plain, light, 1, NULL, &items, NULL, 0, NULL, NULL));
        CHECK(!clFinish(plain) && !clWaitForEvents(1, &events[step]));
    }
    CHECK(!clEnqueueCopyBuffer(plain, buffers[1], buffers[0], 0, 0, 100, 0, NULL, NULL));
    CHECK(!clEnqueueReadBufferRect(plain, buffers[0], CL_TRUE, origin, origin, region, 0, 0, 0, 0, host, 0, NULL, NULL));
    cl_ulong ns;
    printf("%g, and times give %d\n", host[0], clGetEventProfilingInfo(unprofiled, CL_PROFILING_COMMAND_END, 8, &ns, NULL));
    for (int step = 0; step < STEPS && argc > 1; step++)
        printf("took %lu\n", time_of(events[step], CL_PROFILING_COMMAND_END) - time_of(events[step], CL_PROFILING_COMMAND_START));
    fflush(stdout);
    if (argc > 1 && !strcmp(argv[1], "hang")) pause();
}

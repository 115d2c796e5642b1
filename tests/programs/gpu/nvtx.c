/* Every way to name a range. With a number, as many different names instead. */
#include "../check.h"
#include <nvtx3/nvToolsExt.h>

#define EVENT(type, field, value)                                                                  \
    &(nvtxEventAttributes_t){NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, .messageType = type, .message.field = value}

static void *end_it(void *id) { return nvtxRangeEnd((nvtxRangeId_t)id), NULL; }

int main(int argc, char **argv) {
    char name[32];
    for (int step = 0; argc > 1 && step < atoi(argv[1]); step++)
        sprintf(name, "step %d", step), nvtxRangePushA(name), nvtxRangePop();
    if (argc > 1) return 0;

    printf("%d\n", nvtxRangePushA("outer \"<&>\" => x"));
    for (int step = 0; step < 3; step++) nvtxRangePushW(L"wide é"), usleep(1000), nvtxRangePop();
    nvtxMarkA("mark");
    nvtxRangeId_t one = nvtxRangeStartA("handed over");
    usleep(1000);
    nvtxRangeId_t other = nvtxRangeStartEx(EVENT(NVTX_MESSAGE_TYPE_ASCII, ascii, "overlapping"));
    pthread_t thread;
    pthread_create(&thread, NULL, end_it, (void *)one);
    pthread_join(thread, NULL);
    usleep(1000);
    nvtxRangeEnd(other);
    printf("%d\n", nvtxRangePop());

    nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
    nvtxStringHandle_t registered = nvtxDomainRegisterStringA(domain, "registered");
    nvtxDomainRangePushEx(domain, EVENT(NVTX_MESSAGE_TYPE_REGISTERED, registered, registered));
    /* The default domain has nothing open, and this must not end the other's range. */
    nvtxRangePop();
    nvtxRangePushA(NULL), nvtxRangePop();
    nvtxDomainRangePop(domain);
    nvtxRangeStartA("never ended");
    nvtxRangePushA("never popped");
}

/* Ranges through the payload extension, with each way for a payload to name one. */
#include "../check.h"
#include <nvtx3/nvToolsExtPayload.h>

#define TYPE(name) NVTX_PAYLOAD_ENTRY_TYPE_##name
#define FLAG(name) NVTX_PAYLOAD_ENTRY_FLAG_##name
#define FIELD(name) NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_##name
#define PAYLOAD(schema, value) &(nvtxPayloadData_t){schema, sizeof value, &value}, 1

static nvtxDomainHandle_t domain;

/* The message follows a character, at an offset that is left to the tool. */
static uint64_t schema(uint64_t flags, uint64_t type, uint64_t length) {
    nvtxPayloadSchemaEntry_t entries[] = {{0, TYPE(CHAR)}, {flags, type, .arrayOrUnionDetail = length}};
    uint64_t fields = FIELD(NAME) | FIELD(ENTRIES) | FIELD(NUM_ENTRIES);
    return nvtxPayloadSchemaRegister(domain, &(nvtxPayloadSchemaAttr_t){fields, "schema", .entries = entries, 2});
}

int main(void) {
    domain = nvtxDomainCreateA("library");
    struct { char other, text[6], more; } inside = {1, "inside", '!'};
    struct { char other; const void *text; } pointed = {1, "pointed"}, registered = {1, nvtxDomainRegisterStringA(domain, "registered")};

    nvtxEventAttributes_t event = {NVTX_VERSION, sizeof event, .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = "core"};
    nvtxDomainRangePushEx(domain, &event);
    nvtxRangePopPayload(domain, PAYLOAD(0, inside));

    nvtxRangePushPayload(domain, PAYLOAD(schema(FLAG(EVENT_MESSAGE), TYPE(CSTRING), 6), inside));
    uint64_t by_pointer = schema(FLAG(EVENT_MESSAGE) | FLAG(POINTER) | FLAG(ARRAY_ZERO_TERMINATED), TYPE(CSTRING), 0);
    nvtxMarkPayload(domain, PAYLOAD(by_pointer, pointed));
    nvtxMarkPayload(domain, PAYLOAD(schema(0, TYPE(ADDRESS), 0), pointed));
    nvtxMarkPayload(domain, NULL, 0);
    nvtxDomainRangePop(domain);

    uint64_t by_handle = schema(FLAG(EVENT_MESSAGE), TYPE(NVTX_REGISTERED_STRING_HANDLE), 0);
    nvtxRangeId_t id = nvtxRangeStartPayload(domain, PAYLOAD(by_handle, registered));
    nvtxRangeEndPayload(domain, id, NULL, 0);
    usleep(1000), nvtxMarkA("last");
}

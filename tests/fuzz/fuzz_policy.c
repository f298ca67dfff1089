/* Any text is a policy, or is refused with a message. */
#include <stdlib.h>

#include "policy/policy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error = { 0 };
    struct policy *policy =
        policy_parse((struct text){ (const char *)data, size }, "p", ".", &error);
    if (policy == NULL && error.message[0] == '\0')
        abort();
    policy_release(policy);
    return 0;
}

// What the zoo's operator needs from its runtime, besides the ACL interface.
#pragma once

#include "acl/acl.h"

extern "C" {
// Device pointers may fault when the host follows them. This gives one that does not.
ACL_FUNC_VISIBILITY void* zooHostView(void* devicePointer);
ACL_FUNC_VISIBILITY aclError zooEnqueue(aclrtStream stream, void (*function)(void*), void* data);
// The stream's next synchronisation fails, and so does all that follows.
ACL_FUNC_VISIBILITY void zooRaiseFault();
}

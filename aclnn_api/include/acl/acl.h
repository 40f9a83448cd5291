/* The umbrella header of the runtime. */
#ifndef OPGATE_ACL_ACL_H_
#define OPGATE_ACL_ACL_H_

#include "acl/acl_base.h"
#include "acl/acl_rt.h"

#ifdef __cplusplus
extern "C" {
#endif

/* configPath is ignored. A second call returns ACL_ERROR_REPEAT_INITIALIZE, which is harmless. */
ACL_FUNC_VISIBILITY aclError aclInit(const char* configPath);
ACL_FUNC_VISIBILITY aclError aclFinalize(void);

#ifdef __cplusplus
}
#endif

#endif /* OPGATE_ACL_ACL_H_ */

/* What every operator header builds on. */
#ifndef OPGATE_ACLNN_ACLNN_BASE_H_
#define OPGATE_ACLNN_ACLNN_BASE_H_

#include "aclnn/acl_meta.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Optional: operators need no set-up of their own. */
ACLNN_API aclnnStatus aclnnInit(const char* configPath);
ACLNN_API aclnnStatus aclnnFinalize(void);

#ifdef __cplusplus
}
#endif

#endif /* OPGATE_ACLNN_ACLNN_BASE_H_ */

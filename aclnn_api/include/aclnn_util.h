/* The macro that marks an exported operator function. */
#ifndef OPGATE_ACLNN_UTIL_H_
#define OPGATE_ACLNN_UTIL_H_

#define ACLNN_API __attribute__((visibility("default")))

#endif /* OPGATE_ACLNN_UTIL_H_ */

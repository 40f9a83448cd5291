#include "engine/workers/protocol.h"

#include "engine/codec.h"

namespace opgate {

OPGATE_FIELDS(Start, setup, device)
OPGATE_FIELDS(RunRequest, test, kept_bytes, announces)
OPGATE_FIELDS(Question, content)
OPGATE_FIELDS(Answer, content)
OPGATE_FIELDS(Device, name, free_bytes, count, absence, backends)
OPGATE_FIELDS(Greeting, problem, device)
OPGATE_FIELDS(Notice, is_in_operator, place)

OPGATE_ENCODE(Start);
OPGATE_ENCODE(Request);
OPGATE_ENCODE(Reply);
OPGATE_ENCODE(CallPattern);

}  // namespace opgate

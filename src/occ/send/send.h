/* Sends the commands that write. */
#ifndef OCC_OCC_SEND_H
#define OCC_OCC_SEND_H

#include "occ/send/command.h"
#include "occ/send/outcome.h"
#include "occ/statement/statement.h"

/* Sends one statement of any kind, or several that can be batched and have the same action and
 * collection. */
void occ_send(const occ_sending *sending, const occ_statement *const *statements, size_t count,
              occ_outcome *outcomes);

#endif

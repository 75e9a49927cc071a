/* Sends several updates in one bulkWrite command, whose reply names what became of each. */
#ifndef OCC_OCC_BULK_H
#define OCC_OCC_BULK_H

#include "occ/send/command.h"
#include "occ/send/outcome.h"
#include "occ/statement/statement.h"

bool occ_has_bulk_write(const occ_link *link);
/* The statements are updates by operators, in one collection. */
void occ_bulk_write(const occ_sending *sending, const occ_statement *const *statements,
                    size_t count, occ_outcome *outcomes);

#endif

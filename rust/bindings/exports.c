// SPDX-License-Identifier: GPL-2.0
/* Exports the functions that rust/ulp defines, which only a C macro can do. */

#include "bindings.h"

#ifndef __BINDGEN__
EXPORT_SYMBOL_GPL(ib_accord_bind);
EXPORT_SYMBOL_GPL(ib_accord_unbind);
EXPORT_SYMBOL_GPL(ib_accord_listen);
EXPORT_SYMBOL_GPL(ib_accord_connect);
EXPORT_SYMBOL_GPL(ib_accord_accept);
EXPORT_SYMBOL_GPL(ib_accord_reject);
EXPORT_SYMBOL_GPL(ib_accord_close);
#endif

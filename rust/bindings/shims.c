// SPDX-License-Identifier: GPL-2.0
/* Inline functions and macros, which bindgen cannot bind. */

#include "bindings.h"

const char *accord_ib_device_name(const struct ib_device *device)
{
	return dev_name(&device->dev);
}
